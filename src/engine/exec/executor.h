// What happens per call: find each stage's plan, bind pointers, run.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "engine/exec/datum.h"
#include "engine/exec/plan_cache.h"

namespace infini::engine {

// Each may be empty.
struct RunHooks {
  // Called between actions. It may throw, to end the run.
  std::function<void()> check_interrupt = {};
  // Told of each action after it has run.
  std::function<void(const Action&, double milliseconds)> on_action = {};
  // Gets a dense host copy of each output that has a name.
  std::function<void(const Step&, size_t output, const Array&)> on_value = {};
};

// Callers share the program and its plans; each has its own memory and stream.
class Executor {
 public:
  Executor(Program program, InfiniOpsRuntime runtime);
  ~Executor();

  const Program& program() const { return program_; }
  const InfiniOpsRuntime& runtime() const { return runtime_; }

  // The inputs are in the graph's order, and have been checked against its declarations.
  // An output that is not among the program's passed ones is a dense tensor with fresh storage.
  std::vector<Datum> Run(std::vector<Datum> inputs, const RunHooks& hooks) const;

 private:
  class Caller;

  std::unique_ptr<Caller> TakeIdleCaller() const;

  InfiniOpsRuntime runtime_;
  Program program_;
  mutable std::deque<PlanCache> plans_;                        // One per stage.
  mutable std::vector<std::unique_ptr<Caller>> idle_callers_;  // Guarded by the LeafLock.
};

}  // namespace infini::engine
