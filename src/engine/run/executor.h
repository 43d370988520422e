// What happens per call: find each stage's plan, bind pointers, run.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>

#include "engine/plan/datum.h"
#include "engine/plan/plan_cache.h"
#include "engine/run/run_hooks.h"

namespace infini::engine {

class ResultTargets {
 public:
  // The caller's memory for this dense result, or null if it has none that fits.
  virtual std::byte* For(size_t output, const ops::Operand& result, Device place) = 0;

 protected:
  ~ResultTargets() = default;
};

// How a run meets the caller's own work on the device.
struct Handover {
  ResultPlace result_place = ResultPlace::kHost;
  // If set, the run comes after that stream's work, and so does the release of its results.
  std::optional<void*> stream = {};
  ResultTargets* targets = nullptr;
};

// Concurrent runs share the program and its plans. Each has an execution context, with its own
// memory and stream.
class Executor {
 public:
  Executor(std::shared_ptr<const Program> program, InfiniOpsRuntime runtime);
  ~Executor();

  const Program& program() const { return *program_; }
  // For a body of one of the program's own steps.
  const Executor& Of(const CompiledBody& body) const { return *bodies_.at(body.program.get()); }
  const InfiniOpsRuntime& runtime() const { return runtime_; }

  // The inputs are in the graph's order, and have been checked against its declarations.
  // An output that is not among the program's passed ones is a dense tensor with fresh storage,
  // unless it is in its target, or has taken over an input with capacity.
  std::vector<Datum> Run(std::vector<Datum> inputs, const RunHooks& hooks,
                         const Handover& handover = {}) const;

  // Runs again for as long as `goes_on`, which gets the outputs and fills `inputs` anew.
  void RunWhile(std::span<Datum> inputs, const std::function<bool(std::span<Datum>)>& goes_on,
                const RunHooks& hooks, const Handover& handover) const;

  // Those of its bodies too.
  void DropIdleContexts() const;

 private:
  class Context;

  std::unique_ptr<Context> TakeIdleContext() const;
  template <typename Use>
  void WithContextOfItsOwn(const Use& use) const;

  InfiniOpsRuntime runtime_;
  std::shared_ptr<const Program> program_;
  std::unordered_map<const Program*, std::unique_ptr<Executor>> bodies_;
  mutable std::deque<PlanCache> plans_;                          // One per stage.
  mutable std::vector<std::unique_ptr<Context>> idle_contexts_;  // Guarded by the LeafLock.
};

}  // namespace infini::engine
