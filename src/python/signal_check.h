#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>

#include "python/gil.h"

namespace infini::python {

// Runs Python's signal handlers now and then, so that Ctrl-C ends a long load or run. It is for
// work under a ReleasedGil.
class SignalCheck {
 public:
  // `also` runs at the same times, with the GIL, as long as the thread is the main one.
  explicit SignalCheck(const std::function<void()>* also = nullptr) : also_(also) {}

  void operator()() {
    StopIfExiting();
    if (Clock::now() < next_) return;
    const nanobind::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    if (also_ != nullptr) (*also_)();
    // Only the main thread handles signals, so the others need not wait for the GIL again.
    const nanobind::module_ threading = nanobind::module_::import_("threading");
    const bool is_main =
        threading.attr("main_thread")().attr("ident").equal(threading.attr("get_ident")());
    next_ = is_main ? Clock::now() + kInterval : Clock::time_point::max();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  const std::function<void()>* also_;
  Clock::time_point next_ = Clock::now() + kInterval;
};

}  // namespace infini::python
