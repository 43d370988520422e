// Runs the actions of a plan, in memory that has been found for it.
#pragma once

#include <vector>

#include "engine/run/graph_cache.h"
#include "engine/run/run_hooks.h"
#include "infini/rt/small_vector.h"

namespace infini::engine {

class PlanRunner {
 public:
  // `regions` has the address of each of the plan's.
  PlanRunner(const Plan& plan, const std::vector<std::byte*>& regions,
             const InfiniOpsRuntime& runtime, Stream& stream, const RunHooks& hooks)
      : plan_(plan), regions_(regions), runtime_(runtime), stream_(stream), hooks_(hooks) {}

  // All work is complete when it returns. With an entry, it replays its graphs and adds any that
  // are missing, and only check_interrupt is called.
  void Run(GraphCache::Entry* captured);

  Binding BindingOf(const Placed& placed) const {
    return {placed.operand, placed.device, Resolve(placed.address)};
  }

 private:
  std::byte* Resolve(Address address) const;
  ops::Finding* ErrorFlagOf(const Action& action) const;
  void Copy(const std::vector<HostCopy>& copies) const;
  void Launch(const Action& action);
  void RunActionsUpTo(size_t end);
  void ShowValues();
  void Replay(size_t segment, std::vector<Stream::Graph>& graphs);
  void WaitAndReport();

  const Plan& plan_;
  const std::vector<std::byte*>& regions_;
  const InfiniOpsRuntime& runtime_;
  Stream& stream_;
  const RunHooks& hooks_;
  size_t actions_done_ = 0;
  size_t values_shown_ = 0;
  size_t error_flags_seen_ = 0;
  rt::SmallVector<void*> pointers_;
};

}  // namespace infini::engine
