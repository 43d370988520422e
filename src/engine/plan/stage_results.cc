#include "engine/plan/stage_results.h"

#include <algorithm>

namespace infini::engine {

void StageResults::Place(const std::vector<ImportedValue>& imports, DueSteps* due) {
  results_.resize(stage_.results.size());
  for (size_t index = 0; index < results_.size(); ++index) {
    const Stage::Result& result = stage_.results[index];
    const bool is_first = result_of_.try_emplace(result.value, index).first->second == index;
    std::optional<PlannedResult> planned =
        is_first ? InSpareCapacity(result, imports) : std::nullopt;
    if (!planned)
      planned = {builder_.Result(index, shapes_.DenseOperand(result.value), DeviceFor(result))};
    const bool is_here = result.step && *result.step >= stage_.begin;
    if (due != nullptr && is_here && planned->placed != results_[index].placed)
      due->Add(*result.step);
    const auto maker = maker_of_.find(result.value);
    if (due != nullptr && maker != maker_of_.end() && planned->placed != results_[index].placed)
      due->Add(maker->second);
    results_[index] = std::move(*planned);
  }
}

void StageResults::FindMakers() {
  std::unordered_map<ValueId, ValueId> leads_to;
  for (const Stage::Result& result : stage_.results) {
    leads_to.emplace(result.value, result.value);
  }
  for (size_t index = stage_.end; index-- > stage_.begin && !leads_to.empty();) {
    const Step& step = program_.steps[index];
    const auto found = leads_to.find(step.outputs[0]);
    if (found == leads_to.end()) continue;
    const auto [value, result] = *found;
    leads_to.erase(found);
    if (step.kind == StepKind::kKernel && value != result) {
      maker_of_[result] = index;
      reshaped_to_[value] = result;
    }
    const bool keeps_order = step.kind == StepKind::kView &&
                             (step.op->name == "reshape" || step.op->name == "squeeze" ||
                              step.op->name == "unsqueeze" || step.op->name == "flatten");
    if (keeps_order && program_.has_one_reader[step.inputs[0]])
      leads_to.emplace(step.inputs[0], result);
  }
}

std::optional<Placed> StageResults::On(Device device, ValueId value) const {
  const auto reshaped = reshaped_to_.find(value);
  const auto found = result_of_.find(reshaped != reshaped_to_.end() ? reshaped->second : value);
  if (found == result_of_.end() || results_[found->second].placed.device != device)
    return std::nullopt;
  Placed placed = results_[found->second].placed;
  if (reshaped != reshaped_to_.end()) placed.operand = shapes_.DenseOperand(value);
  return placed;
}

Plan StageResults::Deliver() {
  locations_.StartTurn(stage_.end + 1);
  for (const Stage::Result& result : stage_.results) {
    locations_.ForgetLaterCopies(result.value);
  }
  std::ranges::for_each(stage_.exports,
                        [&](ValueId value) { locations_.ForgetLaterCopies(value); });

  for (size_t index = 0; index < results_.size(); ++index) {
    const Stage::Result& result = stage_.results[index];
    const Placed& target = results_[index].placed;
    if (results_[index].capacity && (!result.step || *result.step < stage_.begin)) continue;
    const Placed source = locations_.Original(result.value);
    if (source.address == target.address &&
        (results_[index].capacity || source.operand.layout.Satisfies(ops::Access::kDense))) {
      continue;
    }
    builder_.Serve(result.step ? &program_.steps[*result.step] : nullptr);
    builder_.Deliver(source, target);
  }
  std::vector<Placed> exports;
  exports.reserve(stage_.exports.size());
  for (const ValueId value : stage_.exports) {
    exports.push_back(locations_.Original(value));
  }
  return builder_.Finish(std::move(exports), results_);
}

// A result stays in an import that has capacity, if it is that import, extends it or updates it.
std::optional<PlannedResult> StageResults::InSpareCapacity(
    const Stage::Result& result, const std::vector<ImportedValue>& imports) {
  const Step* step =
      result.step && *result.step >= stage_.begin ? &program_.steps[*result.step] : nullptr;
  if (step != nullptr && step->kind != StepKind::kKernel) return std::nullopt;
  const bool updates = step != nullptr && step->op->in_place_output &&
                       step->outputs[*step->op->in_place_output] == result.value;
  if (step != nullptr && !updates && !step->op->extends_first_input) return std::nullopt;
  const ValueId source =
      step != nullptr ? step->inputs[updates ? step->op->in_place_inputs[0] : 0] : result.value;
  const auto found = std::ranges::lower_bound(stage_.imports, source, {}, &Stage::Import::value);
  if (found == stage_.imports.end() || found->value != source) return std::nullopt;
  const auto position = static_cast<size_t>(found - stage_.imports.begin());
  std::optional<SpareCapacity> capacity = imports[position].capacity;
  if (!capacity) return std::nullopt;

  Binding grown = *imports[position].binding;
  const Sizes shape = shapes_.shape(result.value);
  if (updates && (shape != grown.operand.shape() || step->placement.device != grown.device))
    return std::nullopt;
  if (step != nullptr && !updates) {
    const int64_t axis = step->attributes.GetInt("axis");
    Sizes extended = grown.operand.shape();
    capacity->spare -= shape[capacity->axis] - extended[capacity->axis];
    extended[capacity->axis] = shape[capacity->axis];
    if (extended != shape) return std::nullopt;  // An empty start need not have the other sizes.
    if ((axis < 0 ? axis + std::ssize(shape) : axis) != static_cast<int64_t>(capacity->axis) ||
        capacity->spare < 0 || step->placement.device != grown.device) {
      return std::nullopt;
    }
  }
  grown.operand.layout.shape = shape;
  // Every result takes a region, so that those after it stay the same if the capacity runs out.
  Placed placed = builder_.Import(position, grown, true);
  placed.address = locations_.Original(source).address;
  return PlannedResult{placed, capacity};
}

Device StageResults::DeviceFor(const Stage::Result& result) const {
  if (place_ == ResultPlace::kHost || device_.is_cpu()) return {};
  if (place_ == ResultPlace::kDevice) return device_;
  // It looks through views, which may lead to an import.
  ValueId value = result.value;
  for (size_t end = result.step ? *result.step + 1 : 0; end > stage_.begin; --end) {
    const Step& step = program_.steps[end - 1];
    if (std::ranges::count(step.outputs, value) == 0) continue;
    if (step.kind != StepKind::kView) return step.placement.device;
    value = step.inputs[0];
  }
  const bool is_import =
      std::ranges::binary_search(stage_.imports, value, {}, &Stage::Import::value);
  return is_import ? locations_.Original(value).device : Device{};
}

}  // namespace infini::engine
