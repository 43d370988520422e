#include "python/gil.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "base/os/os.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

// A call may be stuck, as on a pipe or a device. It still stops if it ever comes back.
constexpr std::chrono::seconds kLongestWaitAtExit{5};

constinit std::atomic<int> threads_in_calls{0};
constinit std::atomic<bool> is_exiting{false};
constinit thread_local int call_depth = 0;
constinit thread_local bool leads_the_exit = false;

bool MustStop() { return is_exiting.load() && !leads_the_exit; }

void BeginExit(void*) noexcept {
  // Python code can drop the exit handlers too, as multiprocessing does in a child.
  if (PyEval_GetFrame() != nullptr) return;
  leads_the_exit = true;
  is_exiting = true;
  const nb::gil_scoped_release release;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitAtExit;
  while (threads_in_calls > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

CallScope::CallScope() {
  if (call_depth++ > 0) return;
  ++threads_in_calls;
  if (!MustStop()) return;
  PyEval_SaveThread();
  StopIfExiting();
}

CallScope::~CallScope() {
  if (--call_depth == 0) --threads_in_calls;
}

ReleasedGil::~ReleasedGil() {
  StopIfExiting();
  PyEval_RestoreThread(state_);
}

void StopIfExiting() {
  if (!MustStop()) return;
  if (call_depth > 0) --threads_in_calls;
  while (true) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void WaitForCallsAtExit() {
  os::OnFork(nullptr, nullptr, [] {
    threads_in_calls = call_depth > 0 ? 1 : 0;
    is_exiting = false;
  });
  // A program's own exit handler may still join its threads. The handlers' arguments are released
  // only after all handlers have run, so the work is in the destructor of one.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle) {}),
                                                  nb::capsule(&is_exiting, BeginExit));
}

}  // namespace infini::python
