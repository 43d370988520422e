#include "engine/run/plan_runner.h"

#include <cstring>

#include "base/format.h"

namespace infini::engine {
namespace {

std::string Blame(const Action& action) {
  return action.step != nullptr ? Describe(action.step->origins) : action.work.kernel;
}

// A large model's weights evict its plan from the CPU's caches.
void PrefetchAfter(const Plan& plan, size_t index) {
  if (index + 2 >= plan.actions.size()) return;
  __builtin_prefetch(plan.actions[index + 1]->work.prepared.get());
  const Action& later = *plan.actions[index + 2];
  for (const void* part : std::initializer_list<const void*>{
           &later.work, &later.inputs, &later.outputs, &later.workspace, &later.error_flag}) {
    __builtin_prefetch(part);
  }
}

}  // namespace

std::byte* PlanRunner::Resolve(Address address) const {
  if (address.region == Address::kNowhere) return nullptr;
  return regions_[address.region] + address.offset;
}

ops::Finding* PlanRunner::ErrorFlagOf(const Action& action) const {
  return reinterpret_cast<ops::Finding*>(Resolve(action.error_flag));
}

void PlanRunner::Copy(const std::vector<HostCopy>& copies) const {
  for (const HostCopy& copy : copies) {
    std::memcpy(Resolve(copy.target), Resolve(copy.source), copy.bytes);
  }
}

void PlanRunner::Launch(const Action& action) {
  if (!action.work.prepared) return;
  pointers_.clear();
  for (const Addresses* addresses : {&action.inputs, &action.outputs}) {
    for (const Address address : *addresses) {
      pointers_.push_back(Resolve(address));
    }
  }
  const ops::Arguments arguments{pointers_.data(), pointers_.data() + action.inputs.size(),
                                 Resolve(action.workspace), stream_.ForWork(), ErrorFlagOf(action)};
  WithContext([&] { return Blame(action); }, [&] { action.work.prepared->run(arguments); });
}

void PlanRunner::WaitAndReport() {
  stream_.Wait();
  for (; error_flags_seen_ < plan_.checked.size(); ++error_flags_seen_) {
    if (plan_.checked[error_flags_seen_] >= actions_done_) return;
    const Action& action = *plan_.actions[plan_.checked[error_flags_seen_]];
    const ops::Finding& found = *ErrorFlagOf(action);
    if (found.is_empty()) continue;
    WithContext([&] { return Blame(action); }, [&] { action.work.prepared->report(found); });
  }
}

void PlanRunner::ShowValues() {
  for (; hooks_.on_value && values_shown_ < plan_.named_values.size(); ++values_shown_) {
    const NamedValue& named = plan_.named_values[values_shown_];
    if (named.actions > actions_done_) return;
    WaitAndReport();
    hooks_.on_value(*named.step, named.output,
                    runtime_.Read(BindingOf(named.placed), stream_.ForWork()));
  }
}

void PlanRunner::RunActionsUpTo(size_t end) {
  for (; actions_done_ < end; ++actions_done_) {
    ShowValues();
    if (hooks_.check_interrupt) hooks_.check_interrupt();
    PrefetchAfter(plan_, actions_done_);
    const Action& action = *plan_.actions[actions_done_];
    // A step on the CPU might otherwise be blamed for what bad data has left behind.
    if (action.step != nullptr && action.device.is_cpu() &&
        error_flags_seen_ < plan_.checked.size() &&
        plan_.checked[error_flags_seen_] < actions_done_) {
      WaitAndReport();
    }
    if (hooks_.on_action) {
      hooks_.Observe(action, [&] {
        Launch(action);
        stream_.Wait();
      });
    } else {
      Launch(action);
    }
  }
}

void PlanRunner::Replay(size_t segment, std::vector<Stream::Graph>& graphs) {
  const Segment& actions = plan_.replayable[segment];
  RunActionsUpTo(actions.begin);
  if (segment == graphs.size()) {
    const auto launch_all = [&] {
      for (size_t index = actions.begin; index < actions.end; ++index) {
        Launch(*plan_.actions[index]);
      }
    };
    graphs.push_back(stream_.Capture(launch_all, runtime_.graph_counters()));
  }
  if (!graphs[segment]) return;  // The actions run one by one, and any fault of theirs shows then.
  stream_.Replay(graphs[segment]);
  actions_done_ = actions.end;
}

void PlanRunner::Run(GraphCache::Entry* captured) {
  Copy(plan_.copies_in);
  for (const size_t index : plan_.checked) {
    *ErrorFlagOf(*plan_.actions[index]) = {};
  }
  for (size_t segment = 0; captured != nullptr && segment < plan_.replayable.size(); ++segment) {
    Replay(segment, captured->graphs);
  }
  RunActionsUpTo(plan_.actions.size());
  ShowValues();
  WaitAndReport();
  Copy(plan_.copies_out);
}

}  // namespace infini::engine
