// Lets the interpreter exit while a daemon thread is inside a call.
//
// Python ends a thread that wants the GIL during its exit by unwinding it, which C++ frames do not
// survive, and then the process destroys statics that a running call may use. So the exit first
// waits for the calls in progress, and their threads stop here for good.
#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

// Around any code that may let go of the GIL, as a call into Python does. It needs the GIL.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();
};

// In place of nanobind::gil_scoped_release.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil();

 private:
  CallScope scope_;
  PyThreadState* state_;
};

template <typename Work>
auto WithoutGil(const Work& work) {
  const ReleasedGil release;
  return work();
}

// Never returns once another thread has begun the exit. For long work under a ReleasedGil to call
// between its steps, and before it takes the GIL.
void StopIfExiting();

// Called once, at import.
void WaitForCallsAtExit();

}  // namespace infini::python
