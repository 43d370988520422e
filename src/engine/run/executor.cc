#include "engine/run/executor.h"

#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "engine/run/control_flow.h"
#include "engine/run/live_values.h"
#include "engine/run/plan_runner.h"
#include "engine/run/result_buffers.h"

namespace infini::engine {
namespace {

// What to blame when a plan's memory cannot be had.
std::string DescribeLargest(const Plan& plan) {
  const Action* largest = nullptr;
  const auto bytes = [](const Action& action) {
    const size_t workspace = action.work.prepared ? action.work.prepared->workspace_bytes : 0;
    return std::max(workspace, ops::Span(action.result).bytes);
  };
  for (const std::shared_ptr<const Action>& action : plan.actions) {
    if (largest == nullptr || bytes(*action) > bytes(*largest)) largest = action.get();
  }
  if (largest == nullptr) return "the results";
  const Step* step = largest->step != nullptr ? largest->step : largest->cause;
  return Format("{}, which gives {}{}", step != nullptr ? Describe(step->origins) : "an output",
                NameOf(largest->result.dtype), ListText(largest->result.shape()));
}

}  // namespace

// The memory and stream of one run at a time.
class Executor::Context {
 public:
  explicit Context(const Executor& executor)
      : executor_(executor),
        values_(executor.program_->constants.size()),
        graphs_(executor.program_->stages.size()),
        stream_(executor.runtime_.device()) {}

  void Run(std::span<Datum> inputs, std::vector<Datum>& outputs, const RunHooks& hooks,
           const Handover& handover) {
    const Program& program = executor_.program();
    handover_ = handover;
    if (handover.stream) stream_.Follow(*handover.stream);
    for (size_t index = 0; index < inputs.size(); ++index) {
      Set(static_cast<ValueId>(index), std::move(inputs[index]));
    }
    outputs_.resize(program.output_count);
    for (size_t index = 0; index < program.stages.size(); ++index) {
      if (hooks.check_interrupt) hooks.check_interrupt();
      const Stage& stage = program.stages[index];
      if (stage.is_control) {
        RunControlFlowStage(stage, hooks);
      } else {
        RunStage(index, hooks);
      }
    }
    for (const Stage::Result& passed : program.passed_outputs) {
      Datum& output = outputs_[passed.output] = values_.at(passed.value);
      // A model's optional output is always on the host.
      if (handover.result_place != ResultPlace::kWhereComputed && output.tensor &&
          !output.tensor->device.is_cpu()) {
        output = Datum::Of(executor_.runtime_.Read(*output.tensor, nullptr));
      }
    }
    values_.Clear();
    plans_.clear();
    memory_.EndRun();
    results_.EndRun();
    std::swap(outputs, outputs_);
    outputs_.clear();
  }

 private:
  // What keeps the memory alive goes along to the exports that lie in it.
  struct BoundRegion {
    std::byte* data;
    MemoryPool::Lease lease = nullptr;
    rt::Buffer storage = {};
  };

  // The working memory of one stage.
  struct Blocks {
    PerSide<MemoryPool::Lease> arenas;
    MemoryPool::Lease pinned;
  };

  Device device() const { return executor_.runtime_.device(); }

  const Datum& Set(ValueId value, Datum&& datum) {
    if (!executor_.program().has_one_reader[value]) datum.capacity.reset();
    return values_.Set(value, std::move(datum));
  }

  // Gives the output memory for a dense result: its target, or else its own.
  void MakeResult(const ops::Operand& result, Device place, size_t index) {
    Datum& output = outputs_[index];
    ResultTargets* targets = handover_.targets;
    if (std::byte* target = targets != nullptr ? targets->For(index, result, place) : nullptr) {
      output.tensor.emplace(result, place, target);
      return;
    }
    const size_t bytes = ops::ByteSize(result.layout.count(), result.dtype);
    output.storage = place.is_cpu() ? results_.Take(bytes)
                                    : rt::Buffer::OnStream(bytes, place, stream_.ForWork(),
                                                           handover_.stream.value_or(nullptr));
    output.tensor.emplace(result, place, output.storage.data());
  }

  const std::vector<ImportedValue>& CollectImports(const Stage& stage) {
    std::vector<ImportedValue>& imports = imports_;
    imports.clear();
    for (const Stage::Import& import : stage.imports) {
      const Datum& datum = values_.at(import.value);
      const Binding& binding = datum.tensor.value();
      ImportedValue& imported = imports.emplace_back(&binding, std::nullopt, datum.capacity);
      if (import.is_read) imported.elements = executor_.runtime_.Read(binding, stream_.ForWork());
    }
    return imports;
  }

  BoundRegion Bind(const Region& region, const Stage& stage, const Plan& plan, Blocks& blocks) {
    switch (region.kind) {
      case Region::Kind::kFixed: break;
      case Region::Kind::kImport: {
        const Datum& value = values_.at(stage.imports[region.position].value);
        return {value.tensor.value().data, value.lease, value.storage};
      }
      case Region::Kind::kResult: {
        const size_t output = stage.results[region.position].output;
        MakeResult(plan.results[region.position].placed.operand, region.device, output);
        return {outputs_[output].tensor.value().data};
      }
      case Region::Kind::kArena: {
        MemoryPool::Lease& arena = blocks.arenas.at(region.device);
        if (!arena) arena = memory_.Take(plan.arena_bytes.at(region.device), region.device);
        return {arena->data() + region.position};
      }
      case Region::Kind::kStaged:
        if (!blocks.pinned) blocks.pinned = memory_.TakePinned(plan.staged_bytes, device());
        return {blocks.pinned->data() + region.position};
      case Region::Kind::kExported: {
        const MemoryPool::Lease block = memory_.Take(region.exported_bytes, region.device);
        return {block->data(), block};
      }
    }
    return {region.fixed};
  }

  GraphCache::Entry* GraphsFor(size_t stage, const std::shared_ptr<const Plan>& plan,
                               const Blocks& blocks, const RunHooks& hooks) {
    if (plan->replayable.empty() || hooks.on_action || hooks.on_value) return nullptr;
    const auto address = [](const MemoryPool::Lease& block) {
      return block ? block->data() : nullptr;
    };
    GraphCache::Key key{plan, address(blocks.arenas.at(device())), address(blocks.pinned), {}};
    for (size_t index = 0; index < plan->regions.size(); ++index) {
      if (plan->regions[index].is_held) key.held.push_back(addresses_[index]);
    }
    return graphs_[stage].NoteRun(key);
  }

  void RunStage(size_t index, const RunHooks& hooks) {
    const Stage& stage = executor_.program().stages[index];
    const Plan& plan = *plans_.emplace_back(
        executor_.plans_[index].Get(CollectImports(stage), handover_.result_place, key_));
    Blocks blocks;
    WithContext(
        [&] { return DescribeLargest(plan); },
        [&] {
          for (const Region& region : plan.regions) {
            addresses_.push_back(regions_.emplace_back(Bind(region, stage, plan, blocks)).data);
          }
        });

    imports_.clear();
    PlanRunner runner(plan, addresses_, executor_.runtime_, stream_, hooks);
    runner.Run(GraphsFor(index, plans_.back(), blocks, hooks));
    for (size_t position = 0; position < stage.exports.size(); ++position) {
      const Placed& exported = plan.exports[position];
      const BoundRegion& region = regions_[exported.address.region];
      values_.Set(stage.exports[position],
                  {runner.BindingOf(exported), region.storage, region.lease});
    }
    for (size_t position = 0; position < stage.results.size(); ++position) {
      const auto& [placed, capacity] = plan.results[position];
      if (!capacity) continue;
      outputs_[stage.results[position].output] = {
          .tensor = runner.BindingOf(placed),
          .storage = regions_[placed.address.region].storage,
          .capacity = capacity};
    }
    DropLastUses(stage);
    regions_.clear();
    addresses_.clear();
  }

  void RunControlFlowStage(const Stage& stage, const RunHooks& hooks) {
    const Program& program = executor_.program();
    const Step& step = program.steps[stage.begin];
    std::vector<Datum> inputs(step.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      const ValueId input = step.inputs[index];
      if (input == kOmitted) continue;
      const std::optional<Resident>& constant = program.constants[input];
      inputs[index] = constant ? Datum{constant->binding, constant->storage} : values_.at(input);
    }
    DropLastUses(stage);  // Now, so that a sequence can change in place.
    stream_.Wait();

    std::vector<Datum> outputs;
    const auto run = [&] {
      outputs =
          WithContext([&] { return Describe(step.origins); },
                      [&] { return RunControlFlow(step, std::move(inputs), executor_, hooks); });
    };
    // The steps of a body report themselves.
    if (step.control->bodies.empty() && hooks.on_action) {
      hooks.Observe({{nullptr, step.control->text ? "text" : "control"}, {}, &step, {}, {}, {}},
                    run);
    } else {
      run();
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Datum& output = Set(step.outputs[index], std::move(outputs[index]));
      const bool has_name = !step.output_names.empty() && !step.output_names[index].empty();
      if (hooks.on_value && output.tensor && has_name) {
        hooks.on_value(step, index, executor_.runtime_.Read(*output.tensor, nullptr));
      }
    }
  }

  void DropLastUses(const Stage& stage) {
    for (const Stage::Import& import : stage.imports) {
      if (import.is_last_use) values_.Drop(import.value);
    }
  }

  const Executor& executor_;
  MemoryPool memory_;
  ResultBuffers results_;
  std::vector<std::shared_ptr<const Plan>> plans_;  // Of this run; exports may point into them.
  LiveValues values_;
  std::vector<Datum> outputs_;
  // These only keep their memory from stage to stage.
  std::vector<ImportedValue> imports_;
  std::string key_;
  std::vector<BoundRegion> regions_;
  std::vector<std::byte*> addresses_;  // Of the regions.
  std::vector<GraphCache> graphs_;     // One per stage.
  Handover handover_;
  Stream stream_;  // Last, so that it is drained before any memory is freed.
};

Executor::Executor(std::shared_ptr<const Program> program, InfiniOpsRuntime runtime)
    : runtime_(std::move(runtime)), program_(std::move(program)) {
  for (const Stage& stage : program_->stages) {
    plans_.emplace_back(*program_, stage, runtime_);
  }
  for (const Step& step : program_->steps) {
    if (!step.control) continue;
    for (const CompiledBody& body : step.control->bodies) {
      if (!body.program) continue;
      bodies_[body.program.get()] = std::make_unique<Executor>(body.program, runtime_);
    }
  }
}

Executor::~Executor() = default;

std::unique_ptr<Executor::Context> Executor::TakeIdleContext() const {
  const auto lock = LeafLock();
  if (idle_contexts_.empty()) return nullptr;
  std::unique_ptr<Context> context = std::move(idle_contexts_.back());
  idle_contexts_.pop_back();
  return context;
}

void Executor::DropIdleContexts() const {
  while (TakeIdleContext()) {
  }
  for (const auto& [program, body] : bodies_) {
    body->DropIdleContexts();
  }
}

// After a failure the context is dropped, with whatever its stream still holds.
template <typename Use>
void Executor::WithContextOfItsOwn(const Use& use) const {
  std::unique_ptr<Context> context = TakeIdleContext();
  if (!context) context = std::make_unique<Context>(*this);
  use(*context);
  const auto lock = LeafLock();
  idle_contexts_.push_back(std::move(context));
}

std::vector<Datum> Executor::Run(std::vector<Datum> inputs, const RunHooks& hooks,
                                 const Handover& handover) const {
  std::vector<Datum> outputs;
  WithContextOfItsOwn([&](Context& context) { context.Run(inputs, outputs, hooks, handover); });
  return outputs;
}

void Executor::RunWhile(std::span<Datum> inputs,
                        const std::function<bool(std::span<Datum>)>& goes_on, const RunHooks& hooks,
                        const Handover& handover) const {
  WithContextOfItsOwn([&](Context& context) {
    std::vector<Datum> outputs;
    do {
      context.Run(inputs, outputs, hooks, handover);
    } while (goes_on(outputs));
  });
}

}  // namespace infini::engine
