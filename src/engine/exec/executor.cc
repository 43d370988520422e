#include "engine/exec/executor.h"

#include <chrono>
#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "engine/exec/controls.h"

namespace infini::engine {
namespace {

// What to blame when a plan's memory cannot be had.
std::string DescribeLargest(const Plan& plan) {
  const Action* largest = nullptr;
  const auto bytes = [](const Action& action) {
    const size_t workspace = action.work.prepared ? action.work.prepared->workspace_bytes : 0;
    return std::max(workspace, ops::Span(action.result).bytes);
  };
  for (const Action& action : plan.actions) {
    if (largest == nullptr || bytes(action) > bytes(*largest)) largest = &action;
  }
  if (largest == nullptr) return "the results";
  const Step* step = largest->step != nullptr ? largest->step : largest->cause;
  return Format("{}, which gives {}{}", step != nullptr ? Describe(step->origins) : "an output",
                NameOf(largest->result.dtype), ListText(largest->result.shape()));
}

}  // namespace

// The memory and stream of one run at a time.
class Executor::Caller {
 public:
  explicit Caller(const Executor& executor)
      : executor_(executor), stream_(executor.runtime_.CreateStream()) {}

  std::vector<Datum> Run(std::vector<Datum> inputs, const RunHooks& hooks) {
    const Program& program = executor_.program_;
    for (size_t index = 0; index < inputs.size(); ++index) {
      values_[static_cast<ValueId>(index)] = std::move(inputs[index]);
    }
    outputs_.assign(program.output_count, {});
    for (size_t index = 0; index < program.stages.size(); ++index) {
      if (hooks.check_interrupt) hooks.check_interrupt();
      const Stage& stage = program.stages[index];
      if (stage.is_control) {
        RunControlStage(stage, hooks);
      } else {
        RunStage(index, hooks);
      }
    }
    executor_.runtime_.Synchronize(stream_.get());
    for (const Stage::Result& passed : program.passed_outputs) {
      outputs_[passed.output] = values_.at(passed.value);
    }
    values_.clear();
    plans_.clear();
    memory_.EndRun();
    return std::exchange(outputs_, {});
  }

 private:
  using Clock = std::chrono::steady_clock;

  // What keeps the memory alive goes along to the exports that lie in it.
  struct BoundRegion {
    std::byte* data;
    MemoryPool::Lease lease = nullptr;
    rt::Buffer storage = {};
  };

  std::vector<ImportedValue> CollectImports(const Stage& stage) {
    std::vector<ImportedValue> imports;
    imports.reserve(stage.imports.size());
    for (const Stage::Import& import : stage.imports) {
      const Binding& binding = values_.at(import.value).tensor.value();
      imports.push_back({&binding, std::nullopt});
      if (import.is_read) imports.back().elements = executor_.runtime_.Read(binding, stream_.get());
    }
    return imports;
  }

  BoundRegion Bind(const Region& region, const Stage& stage, const Plan& plan,
                   PerSide<MemoryPool::Lease>& arenas) {
    switch (region.kind) {
      case Region::Kind::kFixed: break;
      case Region::Kind::kImport: {
        const Datum& value = values_.at(stage.imports[region.position].value);
        return {value.tensor.value().data, value.lease, value.storage};
      }
      case Region::Kind::kResult: {
        const ops::Operand& result = plan.results[region.position];
        Datum& output = outputs_[stage.results[region.position].output];
        output = Datum::Of(Array::Empty(result.dtype, result.layout));
        return {output.storage.data()};
      }
      case Region::Kind::kArena: {
        MemoryPool::Lease& arena = arenas.at(region.device);
        if (!arena) arena = memory_.Take(plan.arena_bytes.at(region.device), region.device);
        return {arena->data() + region.position};
      }
      case Region::Kind::kExported: {
        const MemoryPool::Lease block = memory_.Take(region.exported_bytes, region.device);
        return {block->data(), block};
      }
    }
    return {region.fixed};
  }

  std::byte* Resolve(Address address) const {
    if (address.region == Address::kNowhere) return nullptr;
    return regions_[address.region].data + address.offset;
  }

  void RunAction(const Action& action) {
    if (!action.work.prepared) return;
    pointers_.clear();
    for (const std::vector<Address>* addresses : {&action.inputs, &action.outputs}) {
      for (const Address address : *addresses) {
        pointers_.push_back(Resolve(address));
      }
    }
    WithContext(
        [&] { return action.step ? Describe(action.step->origins) : action.work.kernel; },
        [&] {
          action.work.prepared->run({pointers_.data(), pointers_.data() + action.inputs.size(),
                                     Resolve(action.workspace), stream_.get()});
        });
  }

  template <typename Work>
  static void Observed(const RunHooks& hooks, const Action& action, const Work& work) {
    if (!hooks.on_action) return work();
    const Clock::time_point start = Clock::now();
    work();
    hooks.on_action(action,
                    std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }

  void Show(const RunHooks& hooks, const Step& step, size_t output, const Binding& tensor) const {
    if (hooks.on_value)
      hooks.on_value(step, output, executor_.runtime_.Read(tensor, stream_.get()));
  }

  Binding BindingOf(const Placed& placed) const {
    return {placed.operand, placed.device, Resolve(placed.address)};
  }

  void RunStage(size_t index, const RunHooks& hooks) {
    const Stage& stage = executor_.program_.stages[index];
    const Plan& plan = *plans_.emplace_back(executor_.plans_[index].Get(CollectImports(stage)));
    PerSide<MemoryPool::Lease> arenas;
    WithContext([&] { return DescribeLargest(plan); },
                [&] {
                  for (const Region& region : plan.regions) {
                    regions_.push_back(Bind(region, stage, plan, arenas));
                  }
                });

    auto named = plan.named_values.begin();
    for (size_t done = 0;; ++done) {
      for (; named != plan.named_values.end() && named->actions == done; ++named) {
        Show(hooks, *named->step, named->output, BindingOf(named->placed));
      }
      if (done == plan.actions.size()) break;
      if (hooks.check_interrupt) hooks.check_interrupt();
      Observed(hooks, plan.actions[done], [&] { RunAction(plan.actions[done]); });
    }
    for (size_t position = 0; position < stage.exports.size(); ++position) {
      const Placed& exported = plan.exports[position];
      const BoundRegion& region = regions_[exported.address.region];
      values_[stage.exports[position]] = {BindingOf(exported), region.storage, region.lease};
    }
    DropLastUses(stage);
    regions_.clear();
  }

  void RunControlStage(const Stage& stage, const RunHooks& hooks) {
    const Program& program = executor_.program_;
    const Step& step = program.steps[stage.begin];
    std::vector<Datum> inputs(step.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const ValueId input = step.inputs[index];
      if (input == kOmitted) continue;
      const std::optional<Resident>& constant = program.constants[input];
      inputs[index] = constant ? Datum{constant->binding, constant->storage} : values_.at(input);
    }
    DropLastUses(stage);  // Now, so that a sequence can change in place.
    executor_.runtime_.Synchronize(stream_.get());

    std::vector<Datum> outputs;
    const auto run = [&] {
      outputs = WithContext(
          [&] { return Describe(step.origins); },
          [&] { return RunControl(step, std::move(inputs), executor_.runtime_, hooks); });
    };
    // The steps of a body report themselves.
    if (step.control->bodies.empty() && hooks.on_action) {
      Observed(hooks, {{nullptr, "control"}, {}, &step, {}, {}, {}}, run);
    } else {
      run();
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Datum& output = values_[step.outputs[index]] = std::move(outputs[index]);
      if (output.tensor && !step.output_names.empty() && !step.output_names[index].empty()) {
        Show(hooks, step, index, *output.tensor);
      }
    }
  }

  void DropLastUses(const Stage& stage) {
    for (const Stage::Import& import : stage.imports) {
      if (import.is_last_use) values_.erase(import.value);
    }
  }

  const Executor& executor_;
  MemoryPool memory_;
  std::vector<std::shared_ptr<const Plan>> plans_;  // Of this run; exports may point into them.
  std::unordered_map<ValueId, Datum> values_;
  std::vector<Datum> outputs_;
  std::vector<BoundRegion> regions_;
  std::vector<void*> pointers_;
  std::shared_ptr<void> stream_;  // Last, so that it is drained before any memory is freed.
};

Executor::Executor(Program program, InfiniOpsRuntime runtime)
    : runtime_(std::move(runtime)), program_(std::move(program)) {
  for (const Stage& stage : program_.stages) {
    plans_.emplace_back(program_, stage, runtime_);
  }
}

Executor::~Executor() = default;

std::unique_ptr<Executor::Caller> Executor::TakeIdleCaller() const {
  const auto lock = LeafLock();
  if (idle_callers_.empty()) return nullptr;
  std::unique_ptr<Caller> caller = std::move(idle_callers_.back());
  idle_callers_.pop_back();
  return caller;
}

std::vector<Datum> Executor::Run(std::vector<Datum> inputs, const RunHooks& hooks) const {
  // After a failure the caller is dropped, with whatever its stream still holds.
  std::unique_ptr<Caller> caller = TakeIdleCaller();
  if (!caller) caller = std::make_unique<Caller>(*this);
  std::vector<Datum> outputs = caller->Run(std::move(inputs), hooks);
  const auto lock = LeafLock();
  idle_callers_.push_back(std::move(caller));
  return outputs;
}

}  // namespace infini::engine
