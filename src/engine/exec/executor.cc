#include "engine/exec/executor.h"

#include <chrono>
#include <unordered_map>
#include <utility>

#include "base/format.h"

namespace infini::engine {

// The memory and stream of one run at a time.
class Executor::Caller {
 public:
  explicit Caller(const Executor& executor)
      : executor_(executor),
        stages_(executor.program_.stages.size()),
        stream_(executor.runtime_.CreateStream()) {}

  std::vector<Array> Run(const std::vector<Binding>& inputs, const Observer& observer) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      values_[static_cast<ValueId>(index)] = inputs[index];
    }
    outputs_.assign(executor_.program_.output_count, std::nullopt);
    for (size_t index = 0; index < stages_.size(); ++index) {
      RunStage(index, observer);
    }
    std::vector<Array> outputs;
    outputs.reserve(outputs_.size());
    for (std::optional<Array>& output : outputs_) {
      outputs.push_back(std::move(output.value()));
    }
    return outputs;
  }

 private:
  // Later stages read a stage's values in place, so both outlive it.
  struct StageState {
    std::shared_ptr<const Plan> plan;
    PerSide<rt::Buffer> arenas;
  };

  std::vector<ImportedValue> CollectImports(const Stage& stage) {
    std::vector<ImportedValue> imports;
    imports.reserve(stage.imports.size());
    for (const auto& [value, is_read] : stage.imports) {
      const Binding& binding = values_.at(value);
      imports.push_back({&binding, std::nullopt});
      if (is_read) imports.back().elements = executor_.runtime_.Read(binding, stream_.get());
    }
    return imports;
  }

  void GrowArenas(StageState& state) const {
    for (const Device device : {Device{}, executor_.runtime_.device()}) {
      rt::Buffer& arena = state.arenas.at(device);
      const size_t bytes = state.plan->arena_bytes.at(device);
      if (arena.size() >= bytes) continue;
      arena = {};
      arena = rt::Buffer(bytes, device);
    }
  }

  void BindRegions(const Stage& stage, const StageState& state,
                   const std::vector<ImportedValue>& imports) {
    regions_.clear();
    for (const Region& region : state.plan->regions) {
      switch (region.kind) {
        case Region::Kind::kFixed: regions_.push_back(region.fixed); break;
        case Region::Kind::kImport:
          regions_.push_back(imports[region.position].binding->data);
          break;
        case Region::Kind::kArena:
          regions_.push_back(state.arenas.at(region.device).data() + region.position);
          break;
        case Region::Kind::kResult: {
          const ops::Operand& result = state.plan->results[region.position];
          std::optional<Array>& output = outputs_[stage.results[region.position].output];
          regions_.push_back(
              output.emplace(Array::Empty(result.dtype, result.layout)).storage.data());
          break;
        }
      }
    }
  }

  std::byte* Resolve(Address address) const {
    return address.region == Address::kNowhere ? nullptr
                                               : regions_[address.region] + address.offset;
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
    StageState& state = stages_[index];
    const std::vector<ImportedValue> imports = CollectImports(stage);
    state.plan = executor_.plans_[index].Get(imports);
    GrowArenas(state);
    BindRegions(stage, state, imports);

    for (const Action& action : state.plan->actions) {
      const Clock::time_point start = observer ? Clock::now() : Clock::time_point{};
      RunAction(action);
      if (observer) {
        observer(action, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
      }
    }
    for (size_t position = 0; position < stage.exports.size(); ++position) {
      const Placed& placed = state.plan->exports[position];
      values_[stage.exports[position]] = {placed.operand, placed.device, Resolve(placed.address)};
    }
  }

  const Executor& executor_;
  std::vector<StageState> stages_;
  std::unordered_map<ValueId, Binding> values_;  // Those that pass between stages.
  std::vector<std::optional<Array>> outputs_;
  std::vector<std::byte*> regions_;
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

std::unique_ptr<Executor::Caller> Executor::TakeCaller() const {
  const std::lock_guard lock(idle_mutex_);
  if (idle_callers_.empty()) return std::make_unique<Caller>(*this);
  std::unique_ptr<Caller> caller = std::move(idle_callers_.back());
  idle_callers_.pop_back();
  return caller;
}

std::vector<Array> Executor::Run(const std::vector<Binding>& inputs,
                                 const Observer& observer) const {
  // After a failure the caller is dropped, with whatever its stream still holds.
  std::unique_ptr<Caller> caller = TakeCaller();
  std::vector<Array> outputs = caller->Run(inputs, observer);
  const std::lock_guard lock(idle_mutex_);
  idle_callers_.push_back(std::move(caller));
  return outputs;
}

}  // namespace infini::engine
