// What happens per call: find each stage's plan, bind pointers, run.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "engine/exec/plan_cache.h"

namespace infini::engine {

// Told of each action after it has run.
using Observer = std::function<void(const Action&, double milliseconds)>;

// Callers share the program and its plans; each has its own memory and stream.
class Executor {
 public:
  Executor(Program program, InfiniOpsRuntime runtime);
  ~Executor();

  const Program& program() const { return program_; }
  const InfiniOpsRuntime& runtime() const { return runtime_; }

  // The inputs are in the graph's order, and have been checked against its declarations.
  std::vector<Array> Run(const std::vector<Binding>& inputs, const Observer& observer) const;

 private:
  class Caller;

  std::unique_ptr<Caller> TakeIdleCaller() const;

  InfiniOpsRuntime runtime_;
  Program program_;
  mutable std::deque<PlanCache> plans_;                        // One per stage.
  mutable std::vector<std::unique_ptr<Caller>> idle_callers_;  // Guarded by the LeafLock.
};

}  // namespace infini::engine
