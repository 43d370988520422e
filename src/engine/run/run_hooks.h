#pragma once

#include <chrono>
#include <functional>

#include "engine/plan/plan.h"

namespace infini::engine {

// Each may be empty.
struct RunHooks {
  // Called between actions. It may throw, to end the run.
  std::function<void()> check_interrupt = {};
  // Told of each action after it has run.
  std::function<void(const Action&, double milliseconds)> on_action = {};
  // Gets a dense host copy of each output that has a name.
  std::function<void(const Step&, size_t output, const Array&)> on_value = {};
  // Where text operators keep their results. A model that has any gets one for each run.
  ops::StringPool* strings = nullptr;

  // Does the work, and tells on_action how long it took.
  template <typename Work>
  void Observe(const Action& action, const Work& work) const {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    work();
    on_action(action, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
};

}  // namespace infini::engine
