#include "engine/exec/executor.h"

#include <chrono>
#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "engine/exec/memory_pool.h"

namespace infini::engine {

// The memory and stream of one run at a time.
class Executor::Caller {
 public:
  explicit Caller(const Executor& executor)
      : executor_(executor), stream_(executor.runtime_.CreateStream()) {}

  std::vector<Array> Run(const std::vector<Binding>& inputs, const Observer& observer) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      values_[static_cast<ValueId>(index)] = {inputs[index], nullptr};
    }
    outputs_.assign(executor_.program_.output_count, std::nullopt);
    for (size_t index = 0; index < executor_.program_.stages.size(); ++index) {
      RunStage(index, observer);
    }
    executor_.runtime_.Synchronize(stream_.get());
    plans_.clear();
    memory_.EndRun();

    std::vector<Array> outputs;
    outputs.reserve(outputs_.size());
    for (std::optional<Array>& output : outputs_) {
      outputs.push_back(std::move(output.value()));
    }
    return outputs;
  }

 private:
  // Both have a lease if the memory outlives its stage and is the pool's.
  struct PassedValue {
    Binding binding;
    MemoryPool::Lease lease;
  };
  struct BoundRegion {
    std::byte* data;
    MemoryPool::Lease lease = nullptr;
  };

  std::vector<ImportedValue> CollectImports(const Stage& stage) {
    std::vector<ImportedValue> imports;
    imports.reserve(stage.imports.size());
    for (const Stage::Import& import : stage.imports) {
      const Binding& binding = values_.at(import.value).binding;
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
        const PassedValue& value = values_.at(stage.imports[region.position].value);
        return {value.binding.data, value.lease};
      }
      case Region::Kind::kResult: {
        const ops::Operand& result = plan.results[region.position];
        std::optional<Array>& output = outputs_[stage.results[region.position].output];
        return {output.emplace(Array::Empty(result.dtype, result.layout)).storage.data()};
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

  void RunStage(size_t index, const Observer& observer) {
    using Clock = std::chrono::steady_clock;
    const Stage& stage = executor_.program_.stages[index];
    const Plan& plan = *plans_.emplace_back(executor_.plans_[index].Get(CollectImports(stage)));
    PerSide<MemoryPool::Lease> arenas;
    for (const Region& region : plan.regions) {
      regions_.push_back(Bind(region, stage, plan, arenas));
    }

    for (const Action& action : plan.actions) {
      const Clock::time_point start = observer ? Clock::now() : Clock::time_point{};
      RunAction(action);
      if (observer) {
        observer(action, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
      }
    }
    PassOn(stage, plan);
  }

  // Keeps what later stages need, and lets go of the rest.
  void PassOn(const Stage& stage, const Plan& plan) {
    for (size_t position = 0; position < stage.exports.size(); ++position) {
      const auto& [operand, device, address] = plan.exports[position];
      values_[stage.exports[position]] = {{operand, device, Resolve(address)},
                                          regions_[address.region].lease};
    }
    for (const Stage::Import& import : stage.imports) {
      if (import.is_last_use) values_.erase(import.value);
    }
    regions_.clear();
  }

  const Executor& executor_;
  MemoryPool memory_;
  std::vector<std::shared_ptr<const Plan>> plans_;  // Of this run; exports may point into them.
  std::unordered_map<ValueId, PassedValue> values_;
  std::vector<std::optional<Array>> outputs_;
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

std::vector<Array> Executor::Run(const std::vector<Binding>& inputs,
                                 const Observer& observer) const {
  // After a failure the caller is dropped, with whatever its stream still holds.
  std::unique_ptr<Caller> caller = TakeIdleCaller();
  if (!caller) caller = std::make_unique<Caller>(*this);
  std::vector<Array> outputs = caller->Run(inputs, observer);
  const auto lock = LeafLock();
  idle_callers_.push_back(std::move(caller));
  return outputs;
}

}  // namespace infini::engine
