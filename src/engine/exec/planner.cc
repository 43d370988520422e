#include "engine/exec/planner.h"

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "engine/exec/plan_builder.h"
#include "engine/exec/slots.h"

namespace infini::engine {
namespace {

using ops::Access;
using ops::Layout;
using Operands = std::vector<std::optional<ops::Operand>>;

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

class Planner {
 public:
  Planner(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
          const std::vector<ImportedValue>& imports, ResultPlace result_place)
      : program_(program),
        stage_(stage),
        runtime_(runtime),
        shapes_(program, stage, imports),
        slots_(AssignSlots(program, stage, shapes_)),
        builder_(runtime) {
    for (size_t index = 0; index < imports.size(); ++index) {
      Define(stage.imports[index].value, builder_.Import(index, *imports[index].binding));
    }
    for (size_t index = 0; index < stage.results.size(); ++index) {
      const ValueId value = stage.results[index].value;
      Device device = result_place == ResultPlace::kDevice ? runtime.device() : Device{};
      if (result_place == ResultPlace::kWhereComputed) device = WhereComputed(stage.results[index]);
      results_.push_back(builder_.Result(index, DenseOperand(value), device));
      result_of_.try_emplace(value, index);
    }
  }

  Plan Run(PreparedSteps& prepared) && {
    for (size_t index = stage_.begin; index < stage_.end; ++index) {
      const Step& step = program_.steps[index];
      builder_.Serve(&step);
      WithContext([&] { return Describe(step.origins); },
                  [&] {
                    if (step.kind == StepKind::kView) PlanView(step);
                    if (step.kind == StepKind::kKernel)
                      PlanKernel(step, prepared[index - stage_.begin]);
                  });
      for (size_t output = 0; output < step.output_names.size(); ++output) {
        if (step.output_names[output].empty()) continue;
        builder_.AddNamedValue(step, output, CopiesOf(step.outputs[output]).front());
      }
    }
    std::vector<ops::Operand> results;
    for (size_t index = 0; index < results_.size(); ++index) {
      const Placed source = CopiesOf(stage_.results[index].value).front();
      if (source.address != results_[index].address ||
          !source.operand.layout.Satisfies(Access::kDense)) {
        builder_.Serve(stage_.results[index].step ? &program_.steps[*stage_.results[index].step]
                                                  : nullptr);
        builder_.Deliver(source, results_[index]);
      }
      results.push_back(results_[index].operand);
    }
    std::vector<Placed> exports;
    exports.reserve(stage_.exports.size());
    for (const ValueId value : stage_.exports) {
      exports.push_back(CopiesOf(value).front());
    }
    return std::move(builder_).Finish(std::move(exports), std::move(results));
  }

 private:
  ops::Operand DenseOperand(ValueId value) const {
    return {shapes_.info(value).dtype, Layout::Dense(shapes_.shape(value))};
  }

  // It looks through views, which may lead to an import.
  Device WhereComputed(const Stage::Result& result) const {
    ValueId value = result.value;
    for (size_t end = result.step ? *result.step + 1 : 0; end > stage_.begin; --end) {
      const Step& step = program_.steps[end - 1];
      if (std::ranges::count(step.outputs, value) == 0) continue;
      if (step.kind != StepKind::kView) return step.placement.device;
      value = step.inputs[0];
    }
    const auto imported = copies_.find(value);
    return imported != copies_.end() ? imported->second.front().device : Device{};
  }

  void Define(ValueId value, const Placed& placed) { copies_[value] = {placed}; }

  // The original comes first. Constants and the outputs of shape steps get a place on first use.
  std::vector<Placed>& CopiesOf(ValueId value) {
    std::vector<Placed>& copies = copies_[value];
    if (copies.empty()) {
      const std::optional<Resident>& constant = program_.constants[value];
      copies.push_back(constant ? builder_.Fixed(constant->binding)
                                : builder_.Keep(shapes_.elements(value)));
    }
    return copies;
  }

  Placed Fit(ValueId value, Device device, Access access) {
    std::vector<Placed>& copies = CopiesOf(value);
    const Placed* nearest = &copies.front();
    for (const Placed& copy : copies) {
      if (copy.device != device) continue;
      if (copy.operand.packed || copy.operand.layout.Satisfies(access)) return copy;
      nearest = &copy;
    }
    return copies.emplace_back(builder_.Convert(*nearest, device, access));
  }

  // The inputs that carry no data to the kernel; the others are left empty.
  Operands ShapeOperands(const Step& step) const {
    Operands operands(step.inputs.size());
    for (size_t index = 0; index < operands.size(); ++index) {
      const ValueId value = step.inputs[index];
      if (value == kOmitted || step.RoleOf(index) != ops::Role::kShapeOperand) continue;
      operands[index].emplace(DenseOperand(value)).values =
          ToSizes(shapes_.info(value).values.value()).value();
    }
    return operands;
  }

  void PlanView(const Step& step) {
    const ops::Operand output = DenseOperand(step.outputs[0]);
    if (output.layout.count() == 0) return Define(step.outputs[0], builder_.Temporary(output, {}));

    ops::Problem problem{step.attributes, ShapeOperands(step), {output}};
    std::vector<Placed>& copies = CopiesOf(step.inputs[0]);
    for (size_t index = 0;; ++index) {
      // A view rule never refuses a dense input, so this ends.
      if (index == copies.size()) copies.push_back(builder_.Densify(copies.front()));
      problem.inputs[0] = copies[index].operand;
      if (const std::optional<ops::View> view = step.op->view(problem)) {
        Placed placed = Offset(copies[index], view->offset);
        placed.operand.layout = {output.shape(), view->strides};
        return Define(step.outputs[0], placed);
      }
    }
  }

  // The caller's own memory, if the value is a result.
  std::optional<Placed> ResultOn(Device device, ValueId value) const {
    const auto found = result_of_.find(value);
    if (found == result_of_.end() || results_[found->second].device != device) return std::nullopt;
    return results_[found->second];
  }

  Placed Temporary(ValueId value, const ops::Problem& writer, Access access) {
    const Layout layout = NaturalLayout(access, writer.inputs, shapes_.shape(value));
    return builder_.Temporary({shapes_.info(value).dtype, layout}, writer.device);
  }

  Placed PlaceWhole(ValueId value, const ops::Problem& writer, Access access) {
    const std::optional<Placed> result = ResultOn(writer.device, value);
    return result && result->operand.layout.Satisfies(access) ? *result
                                                              : Temporary(value, writer, access);
  }

  // The first part to be written decides the layout of the whole.
  const Placed& Root(ValueId root, const ops::Problem& writer, Access access) {
    if (const auto found = roots_.find(root); found != roots_.end()) return found->second;
    return roots_[root] = PlaceWhole(root, writer, access);
  }

  Placed PlaceOutput(ValueId value, const ops::Problem& writer, Access access) {
    if (const auto found = slots_.find(value); found != slots_.end()) {
      const Slot& slot = found->second;
      Placed part = PartOf(Root(slot.root, writer, access), slot.origin, shapes_.shape(value));
      if (part.operand.layout.Satisfies(access)) return part;
    }
    return PlaceWhole(value, writer, access);
  }

  bool PartsAreInPlace(const Step& concat, const Action& action, const Placed& output) const {
    const std::vector<Sizes> origins =
        PartOrigins(concat, shapes_, Sizes(output.operand.layout.rank(), 0));
    for (size_t index = 0; index < origins.size(); ++index) {
      const Placed part = PartOf(output, origins[index], shapes_.shape(concat.inputs[index]));
      if (part.operand.layout.count() > 0 && part.address != action.inputs[index]) return false;
    }
    return true;
  }

  void PlanKernel(const Step& step, std::shared_ptr<const PreparedStep>& last) {
    const Device device = step.placement.device;
    const ops::KernelChoice& choice = step.placement.choice;
    const auto is_empty = [&](ValueId value) { return DenseOperand(value).layout.count() == 0; };
    if (std::ranges::all_of(step.outputs, is_empty)) {
      for (const ValueId output : step.outputs) {
        Define(output, builder_.Temporary(DenseOperand(output), device));
      }
      return;
    }

    ops::Problem problem{step.attributes, ShapeOperands(step), {},
                         device,          runtime_.threads(),  runtime_.allows_tf32()};
    Action action{{nullptr, choice.kernel->name},           device, &step,
                  std::vector<Address>(step.inputs.size()), {},     {}};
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
      action.operations = static_cast<double>(action.result.layout.count()) *
                          step.op->operations_per_result(problem);
    }

    if (step.op->joins_inputs && PartsAreInPlace(step, action, CopiesOf(step.outputs[0]).front())) {
      action.work.kernel = "in place";
    } else {
      if (!last || last->inputs != problem.inputs || last->outputs != problem.outputs) {
        last = std::make_shared<PreparedStep>(
            PreparedStep{problem.inputs, problem.outputs, choice.kernel->prepare(problem)});
      }
      action.work.prepared = {last, &last->kernel};
      if (!last->kernel.name.empty()) action.work.kernel = last->kernel.name;
    }
    builder_.Add(std::move(action));
  }

  const Program& program_;
  const Stage& stage_;
  const InfiniOpsRuntime& runtime_;
  StageShapes shapes_;
  std::unordered_map<ValueId, Slot> slots_;
  PlanBuilder builder_;
  std::unordered_map<ValueId, std::vector<Placed>> copies_;
  std::unordered_map<ValueId, Placed> roots_;
  std::vector<Placed> results_;
  std::unordered_map<ValueId, size_t> result_of_;
};

}  // namespace

Plan MakePlan(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
              const std::vector<ImportedValue>& imports, ResultPlace result_place,
              PreparedSteps& prepared) {
  return Planner(program, stage, runtime, imports, result_place).Run(prepared);
}

}  // namespace infini::engine
