#include "engine/plan/planner.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

using ops::Access;
using ops::Layout;

// The order that the kernel asks for. A kernel that takes any follows its largest input, which is
// how channels-last flows through a network without a copy. One that fixes only the last axis
// follows its first input, so that the heads of attention merge again without one.
Layout NaturalLayout(Access access, const Operands& inputs, const Sizes& shape) {
  if (access == Access::kUnitLastStride && inputs[0] &&
      inputs[0].value().layout.rank() == shape.size()) {
    Layout like_first = Layout::Dense(shape, inputs[0].value().layout.Order());
    if (like_first.Satisfies(access)) return like_first;
  }
  const Layout* largest = nullptr;
  for (size_t index = 0; access == Access::kAnyStrides && index < inputs.size(); ++index) {
    const std::optional<ops::Operand>& input = inputs[index];
    if (input && !input->packed && input->layout.rank() == shape.size() &&
        (largest == nullptr || input->layout.count() > largest->count())) {
      largest = &input->layout;
    }
  }
  return largest != nullptr ? Layout::Dense(shape, largest->Order()) : Layout::Dense(shape, access);
}

Placed Offset(Placed placed, int64_t elements) {
  placed.address.offset += elements * static_cast<int64_t>(SizeOf(placed.operand.dtype));
  return placed;
}

Placed PartOf(const Placed& whole, const Sizes& origin, const Sizes& shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    offset += origin[axis] * whole.operand.strides()[axis];
  }
  Placed part = Offset(whole, offset);
  part.operand.layout.shape = shape;
  return part;
}

}  // namespace

Planner::Planner(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
                 const std::vector<ImportedValue>& imports, ResultPlace result_place)
    : program_(program),
      stage_(stage),
      runtime_(runtime),
      result_place_(result_place),
      shapes_(program, stage, imports),
      slot_assigner_(program, stage),
      slots_(slot_assigner_.Assign(shapes_)),
      builder_(runtime),
      copies_(program, stage) {
  PlaceImportsAndResults(imports);
}

Plan Planner::Run(PreparedSteps& prepared) {
  for (size_t index = stage_.begin; index < stage_.end; ++index) {
    marks_.push_back(builder_.mark());
    PlanStep(index, prepared);
  }
  marks_.push_back(builder_.mark());
  Plan plan = Deliver();
  marks_.push_back(builder_.mark());
  return plan;
}

std::optional<Plan> Planner::Revise(const std::vector<ImportedValue>& imports,
                                    ResultPlace result_place, PreparedSteps& prepared) {
  if (result_place != result_place_ || shows_values_) return std::nullopt;
  DueSteps& due = due_ ? *due_ : due_.emplace(program_, stage_);
  due.Clear();
  for (const ValueId value : shapes_.Update(stage_, imports, due)) {
    copies_[value].clear();
  }
  builder_.GoTo({});
  PlaceImportsAndResults(imports);
  if (std::ranges::any_of(slot_assigner_.concats(), [&](size_t step) { return due.Has(step); })) {
    const Slots old = std::exchange(slots_, slot_assigner_.Assign(shapes_));
    for (const auto& [value, slot] : old) {
      due.Add(slot.writer);
    }
  }
  // The first part to be written places the whole, and any part may turn out to be due.
  roots_.clear();
  for (const auto& [value, slot] : slots_) {
    due.Add(slot.writer);
  }

  for (size_t index = stage_.begin; index < stage_.end; ++index) {
    if (!due.Has(index)) continue;
    builder_.GoTo(marks_[index - stage_.begin]);
    PlanStep(index, prepared);
    if (builder_.mark() != marks_[index - stage_.begin + 1]) return std::nullopt;
  }
  builder_.GoTo(marks_[stage_.end - stage_.begin]);
  Plan plan = Deliver();
  if (builder_.mark() != marks_.back()) return std::nullopt;
  return plan;
}

void Planner::PlaceImportsAndResults(const std::vector<ImportedValue>& imports) {
  turn_ = 0;
  for (size_t index = 0; index < imports.size(); ++index) {
    Define(stage_.imports[index].value, builder_.Import(index, *imports[index].binding));
  }
  results_.resize(stage_.results.size());
  for (size_t index = 0; index < results_.size(); ++index) {
    const Stage::Result& result = stage_.results[index];
    const bool is_first = result_of_.try_emplace(result.value, index).first->second == index;
    std::optional<PlannedResult> planned =
        is_first ? InSpareCapacity(result, imports) : std::nullopt;
    if (!planned) planned = {builder_.Result(index, DenseOperand(result.value), PlaceOf(result))};
    const bool is_here = result.step && *result.step >= stage_.begin;
    if (due_ && is_here && planned->placed != results_[index].placed) due_->Add(*result.step);
    results_[index] = std::move(*planned);
  }
}

// A result stays in an import that has capacity, if it is that import or extends it.
std::optional<PlannedResult> Planner::InSpareCapacity(const Stage::Result& result,
                                                      const std::vector<ImportedValue>& imports) {
  const Step* step =
      result.step && *result.step >= stage_.begin ? &program_.steps[*result.step] : nullptr;
  if (step != nullptr && (step->kind != StepKind::kKernel || !step->op->extends_first_input))
    return std::nullopt;
  const ValueId source = step != nullptr ? step->inputs[0] : result.value;
  const auto found = std::ranges::lower_bound(stage_.imports, source, {}, &Stage::Import::value);
  if (found == stage_.imports.end() || found->value != source) return std::nullopt;
  const auto position = static_cast<size_t>(found - stage_.imports.begin());
  std::optional<SpareCapacity> capacity = imports[position].capacity;
  if (!capacity) return std::nullopt;

  Binding grown = *imports[position].binding;
  const Sizes shape = shapes_.shape(result.value);
  if (step != nullptr) {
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
  Placed placed = builder_.Import(position, grown);
  placed.address = Original(source).address;
  return PlannedResult{placed, capacity};
}

void Planner::PlanStep(size_t index, PreparedSteps& prepared) {
  const Step& step = program_.steps[index];
  turn_ = index + 1;
  for (const ValueId input : step.inputs) {
    ForgetLaterCopies(input);
  }
  builder_.Serve(&step);
  WithContext([&] { return Describe(step.origins); },
              [&] {
                if (step.kind == StepKind::kView) PlanView(step);
                if (step.kind == StepKind::kKernel)
                  PlanKernel(step, prepared[index - stage_.begin]);
              });
  for (size_t output = 0; output < step.output_names.size(); ++output) {
    shows_values_ = true;
    if (step.output_names[output].empty()) continue;
    builder_.AddNamedValue(step, output, Original(step.outputs[output]));
  }
}

Plan Planner::Deliver() {
  turn_ = stage_.end + 1;
  for (const Stage::Result& result : stage_.results) {
    ForgetLaterCopies(result.value);
  }
  std::ranges::for_each(stage_.exports, [&](ValueId value) { ForgetLaterCopies(value); });

  for (size_t index = 0; index < results_.size(); ++index) {
    const Stage::Result& result = stage_.results[index];
    const Placed& target = results_[index].placed;
    if (results_[index].capacity && (!result.step || *result.step < stage_.begin)) continue;
    const Placed source = Original(result.value);
    if (source.address == target.address &&
        (results_[index].capacity || source.operand.layout.Satisfies(Access::kDense))) {
      continue;
    }
    builder_.Serve(result.step ? &program_.steps[*result.step] : nullptr);
    builder_.Deliver(source, target);
  }
  std::vector<Placed> exports;
  exports.reserve(stage_.exports.size());
  for (const ValueId value : stage_.exports) {
    exports.push_back(Original(value));
  }
  return builder_.Finish(std::move(exports), results_);
}

ops::Operand Planner::DenseOperand(ValueId value) const {
  return {shapes_.info(value).dtype, Layout::Dense(shapes_.shape(value))};
}

Device Planner::PlaceOf(const Stage::Result& result) const {
  if (result_place_ == ResultPlace::kHost || runtime_.device().is_cpu()) return {};
  if (result_place_ == ResultPlace::kDevice) return runtime_.device();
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
  return is_import ? copies_.at(value).front().placed.device : Device{};
}

void Planner::Define(ValueId value, const Placed& placed) {
  std::vector<Copy>& copies = copies_[value];
  if (!copies.empty() && copies.front().placed == placed) return;
  copies.assign(1, {placed, turn_});
  if (due_) due_->AddUsersOf(value);
}

// So that a step finds what it found the first time. Those who made or used them follow it.
void Planner::ForgetLaterCopies(ValueId value) {
  if (!due_ || value == kOmitted) return;
  const auto is_later = [&](const Copy& copy) { return copy.turn >= turn_; };
  if (std::erase_if(copies_[value], is_later) > 0) due_->AddUsersOf(value);
}

// The original comes first. Constants and the outputs of shape steps get a place on first use.
std::vector<Planner::Copy>& Planner::CopiesOf(ValueId value) {
  std::vector<Copy>& copies = copies_[value];
  if (copies.empty()) {
    const std::optional<Resident>& constant = program_.constants[value];
    copies.push_back(
        {constant ? builder_.Fixed(constant->binding) : builder_.Keep(shapes_.elements(value)),
         turn_});
  }
  return copies;
}

Placed Planner::Fit(ValueId value, Device device, Access access) {
  std::vector<Copy>& copies = CopiesOf(value);
  const Placed* nearest = &copies.front().placed;
  for (const auto& [copy, turn] : copies) {
    if (copy.device != device) continue;
    if (copy.operand.packed || copy.operand.layout.Satisfies(access)) return copy;
    nearest = &copy;
  }
  copies.push_back({builder_.Convert(*nearest, device, access), turn_});
  if (due_) due_->AddUsersOf(value);
  return copies.back().placed;
}

// With the inputs that carry no data to the kernel. The others are left empty.
ops::Problem Planner::StartProblem(const Step& step) {
  ops::Problem problem{step.attributes,       std::move(spare_inputs_), std::move(spare_outputs_),
                       step.placement.device, runtime_.threads(),       runtime_.allows_tf32()};
  problem.inputs.clear();
  problem.outputs.clear();
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    const ValueId value = step.inputs[index];
    std::optional<ops::Operand>& operand = problem.inputs.emplace_back(std::nullopt);
    if (value == kOmitted || step.RoleOf(index) != ops::Role::kShapeOperand) continue;
    operand.emplace(DenseOperand(value)).values =
        ToSizes(shapes_.info(value).values.value()).value();
  }
  return problem;
}

void Planner::Recycle(ops::Problem& problem) {
  spare_inputs_ = std::move(problem.inputs);
  spare_outputs_ = std::move(problem.outputs);
}

void Planner::PlanView(const Step& step) {
  const ops::Operand output = DenseOperand(step.outputs[0]);
  if (output.layout.count() == 0) return Define(step.outputs[0], builder_.Temporary(output, {}));

  ops::Problem problem = StartProblem(step);
  problem.outputs.push_back(output);
  std::vector<Copy>& copies = CopiesOf(step.inputs[0]);
  for (size_t index = 0;; ++index) {
    // A view rule never refuses a dense input, so this ends.
    if (index == copies.size()) {
      copies.push_back({builder_.Densify(copies.front().placed), turn_});
      if (due_) due_->AddUsersOf(step.inputs[0]);
    }
    problem.inputs[0] = copies[index].placed.operand;
    if (const std::optional<ops::View> view = step.op->view(problem)) {
      Placed placed = Offset(copies[index].placed, view->offset);
      placed.operand.layout = {output.shape(), view->strides};
      Recycle(problem);
      return Define(step.outputs[0], placed);
    }
  }
}

// The caller's own memory, if the value is a result.
std::optional<Placed> Planner::ResultOn(Device device, ValueId value) const {
  const auto found = result_of_.find(value);
  if (found == result_of_.end() || results_[found->second].placed.device != device)
    return std::nullopt;
  return results_[found->second].placed;
}

Placed Planner::Temporary(ValueId value, const ops::Problem& writer, Access access) {
  const Layout layout = NaturalLayout(access, writer.inputs, shapes_.shape(value));
  return builder_.Temporary({shapes_.info(value).dtype, layout}, writer.device);
}

Placed Planner::PlaceWhole(ValueId value, const ops::Problem& writer, Access access) {
  const std::optional<Placed> result = ResultOn(writer.device, value);
  return result && result->operand.layout.Satisfies(access) ? *result
                                                            : Temporary(value, writer, access);
}

// The first part to be written decides the layout of the whole.
const Placed& Planner::Root(ValueId root, const ops::Problem& writer, Access access) {
  if (const auto found = roots_.find(root); found != roots_.end()) return found->second;
  return roots_[root] = PlaceWhole(root, writer, access);
}

Placed Planner::PlaceOutput(ValueId value, const ops::Problem& writer, Access access) {
  if (const auto found = slots_.find(value); found != slots_.end()) {
    const Slot& slot = found->second;
    Placed part = PartOf(Root(slot.root, writer, access), slot.origin, shapes_.shape(value));
    if (part.operand.layout.Satisfies(access)) return part;
  }
  return PlaceWhole(value, writer, access);
}

bool Planner::PartsAreInPlace(const Step& concat, const Action& action,
                              const Placed& output) const {
  const std::vector<Sizes> origins =
      PartOrigins(concat, shapes_, Sizes(output.operand.layout.rank(), 0));
  for (size_t index = 0; index < origins.size(); ++index) {
    const Placed part = PartOf(output, origins[index], shapes_.shape(concat.inputs[index]));
    if (part.operand.layout.count() > 0 && part.address != action.inputs[index]) return false;
  }
  return true;
}

void Planner::Prepare(const Step& step, const ops::Problem& problem,
                      std::shared_ptr<const PreparedStep>& last) {
  auto& recent = recent_[step.family];
  for (const std::shared_ptr<const PreparedStep>& other : recent) {
    if (!other || !other->Fits(problem)) continue;
    last = other;
    return;
  }
  if (!last || !last->Fits(problem)) {
    last = std::make_shared<PreparedStep>(PreparedStep{
        problem.inputs, problem.outputs, step.placement.choice.kernel->prepare(problem)});
  }
  std::shift_right(recent.begin(), recent.end(), 1);
  recent.front() = last;
}

void Planner::PlanKernel(const Step& step, std::shared_ptr<const PreparedStep>& last) {
  const Device device = step.placement.device;
  const ops::KernelChoice& choice = step.placement.choice;
  const auto is_empty = [&](ValueId value) {
    return std::ranges::count(shapes_.info(value).shape.value(), ops::Dim(0)) > 0;
  };
  if (std::ranges::all_of(step.outputs, is_empty)) {
    for (const ValueId output : step.outputs) {
      Define(output, builder_.Temporary(DenseOperand(output), device));
    }
    return;
  }

  ops::Problem problem = StartProblem(step);
  Action action{{nullptr, choice.kernel->name}, device, &step,
                Addresses(step.inputs.size()),  {},     {}};
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index] == kOmitted || step.RoleOf(index) != ops::Role::kData) continue;
    const Placed input = Fit(step.inputs[index], device, choice.support.InputAccess(index));
    problem.inputs[index] = input.operand;
    action.inputs[index] = input.address;
  }
  for (const ValueId value : step.outputs) {
    const Placed output =
        PlaceOutput(value, problem, choice.support.OutputAccess(problem.outputs.size()));
    Define(value, output);
    problem.outputs.push_back(output.operand);
    action.outputs.push_back(output.address);
  }
  action.result = problem.output();
  if (step.op->operations_per_result) {
    action.operations =
        static_cast<double>(action.result.layout.count()) * step.op->operations_per_result(problem);
  }

  if (step.op->joins_inputs && PartsAreInPlace(step, action, Original(step.outputs[0]))) {
    action.work.kernel = "in place";
  } else {
    Prepare(step, problem, last);
    action.work.prepared = {last, &last->kernel};
    if (!last->kernel.name.empty()) action.work.kernel = last->kernel.name;
  }
  builder_.Add(std::move(action));
  Recycle(problem);
}

}  // namespace infini::engine
