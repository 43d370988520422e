#include "engine/plan/planner.h"

#include "engine/plan/chain_planner.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

// One copy for all of its views, which may leave parts of it unread.
bool IsWorthUploadingWhole(const Placed& placed) {
  constexpr size_t kMostBytes = 1 << 20;
  return placed.device.is_cpu() && placed.operand.layout.Satisfies(ops::Access::kDense) &&
         ops::Span(placed.operand).bytes <= kMostBytes;
}

}  // namespace

Planner::Planner(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
                 const std::vector<ImportedValue>& imports, ResultPlace result_place)
    : program_(program),
      stage_(stage),
      runtime_(runtime),
      shapes_(program, stage, imports),
      builder_(runtime),
      locations_(program, stage, shapes_, builder_),
      results_(program, stage, runtime.device(), result_place, shapes_, locations_, builder_),
      outputs_(program, stage, shapes_, results_, builder_),
      may_have_chains_(MayHaveChains(program, stage)) {
  PlaceImportsAndResults(imports);
}

std::vector<TiledChain> Planner::FindChains() const {
  if (!may_have_chains_) return {};
  return FindTiledChains(program_, stage_, shapes_, runtime_.threads());
}

Plan Planner::Run(PreparedSteps& prepared) {
  const std::vector<TiledChain> chains = FindChains();
  has_chains_ = !chains.empty();
  std::unordered_map<size_t, const TiledChain*> chain_of;
  for (const TiledChain& chain : chains) {
    for (const ChainStep& step : chain.steps) {
      chain_of[step.index] = &chain;
    }
  }
  ChainPlanner chain_planner(program_, shapes_, runtime_.threads(), builder_, locations_, outputs_);
  for (size_t index = stage_.begin; index < stage_.end; ++index) {
    marks_.push_back(builder_.mark());
    const auto chained = chain_of.find(index);
    if (chained == chain_of.end()) {
      PlanStep(index, prepared);
    } else if (chained->second->steps.back().index == index) {
      chain_planner.Add(*chained->second);
    }
  }
  marks_.push_back(builder_.mark());
  Plan plan = results_.Deliver();
  marks_.push_back(builder_.mark());
  return plan;
}

std::optional<Plan> Planner::Revise(const std::vector<ImportedValue>& imports,
                                    ResultPlace result_place, PreparedSteps& prepared) {
  if (result_place != results_.place() || shows_values_ || has_chains_) return std::nullopt;
  DueSteps& due = due_ ? *due_ : due_.emplace(program_, stage_);
  due.Clear();
  locations_.ReportChangesTo(due);
  for (const ValueId value : shapes_.Update(stage_, imports, due)) {
    locations_.Forget(value);
  }
  if (!FindChains().empty()) return std::nullopt;
  builder_.GoTo({});
  PlaceImportsAndResults(imports);
  outputs_.Revise(due);

  for (size_t index = stage_.begin; index < stage_.end; ++index) {
    if (!due.Has(index)) continue;
    builder_.GoTo(marks_[index - stage_.begin]);
    PlanStep(index, prepared);
    if (builder_.mark() != marks_[index - stage_.begin + 1]) return std::nullopt;
  }
  builder_.GoTo(marks_[stage_.end - stage_.begin]);
  Plan plan = results_.Deliver();
  if (builder_.mark() != marks_.back()) return std::nullopt;
  return plan;
}

void Planner::PlaceImportsAndResults(const std::vector<ImportedValue>& imports) {
  locations_.StartTurn(0);
  for (size_t index = 0; index < imports.size(); ++index) {
    locations_.Define(
        stage_.imports[index].value,
        builder_.Import(index, *imports[index].binding, imports[index].capacity.has_value()));
  }
  results_.Place(imports, due_ ? &*due_ : nullptr);
}

void Planner::PlanStep(size_t index, PreparedSteps& prepared) {
  const Step& step = program_.steps[index];
  locations_.StartTurn(index + 1);
  for (const ValueId input : step.inputs) {
    locations_.ForgetLaterCopies(input);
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
    builder_.AddNamedValue(step, output, locations_.Original(step.outputs[output]));
  }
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
    operand.emplace(shapes_.DenseOperand(value)).values =
        ToSizes(shapes_.info(value).values.value()).value();
  }
  return problem;
}

void Planner::Recycle(ops::Problem& problem) {
  spare_inputs_ = std::move(problem.inputs);
  spare_outputs_ = std::move(problem.outputs);
}

void Planner::PlanView(const Step& step) {
  const ops::Operand output = shapes_.DenseOperand(step.outputs[0]);
  if (output.layout.count() == 0)
    return locations_.Define(step.outputs[0], builder_.Temporary(output, {}));

  ops::Problem problem = StartProblem(step);
  problem.outputs.push_back(output);
  const auto view_of = [&](const Placed& input) -> std::optional<Placed> {
    problem.inputs[0] = input.operand;
    const std::optional<ops::View> view = step.op->view(problem);
    if (!view) return std::nullopt;
    Placed placed = input.Offset(view->offset);
    placed.operand.layout = {output.shape(), view->strides};
    return placed;
  };
  const ValueId input = step.inputs[0];
  std::optional<Placed> placed;
  if (step.shares_upload && IsWorthUploadingWhole(locations_.Original(input))) {
    placed = view_of(locations_.Fit(input, runtime_.device(), ops::Access::kDense));
  }
  // A view rule never refuses a dense input, so this ends.
  for (size_t number = 0; !placed; ++number) {
    placed = view_of(locations_.CopyNumber(input, number));
  }
  Recycle(problem);
  locations_.Define(step.outputs[0], *placed);
}

void Planner::PlanKernel(const Step& step, std::shared_ptr<const PreparedStep>& last) {
  const Device device = step.placement.device;
  const ops::KernelChoice& choice = step.placement.choice;
  const auto is_empty = [&](ValueId value) {
    return std::ranges::count(shapes_.info(value).shape.value(), ops::Dim(0)) > 0;
  };
  if (std::ranges::all_of(step.outputs, is_empty)) {
    for (const ValueId output : step.outputs) {
      locations_.Define(output, builder_.Temporary(shapes_.DenseOperand(output), device));
    }
    return;
  }

  ops::Problem problem = StartProblem(step);
  Action action{{nullptr, choice.kernel->name}, device, &step,
                Addresses(step.inputs.size()),  {},     {}};
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    if (step.inputs[index] == kOmitted || step.RoleOf(index) != ops::Role::kData) continue;
    const Placed input =
        locations_.Fit(step.inputs[index], device, choice.support.InputAccess(index));
    problem.inputs[index] = input.operand;
    action.inputs[index] = input.address;
  }
  for (const ValueId value : step.outputs) {
    const Placed output =
        outputs_.Place(value, problem, choice.support.OutputAccess(problem.outputs.size()));
    locations_.Define(value, output);
    problem.outputs.push_back(output.operand);
    action.outputs.push_back(output.address);
  }
  action.Describe(problem);

  if (step.op->joins_inputs &&
      outputs_.PartsAreInPlace(step, action, locations_.Original(step.outputs[0]))) {
    action.work.kernel = "in place";
  } else {
    kernels_.Prepare(step, problem, last);
    action.work.prepared = {last, &last->kernel};
    if (!last->kernel.name.empty()) action.work.kernel = last->kernel.name;
  }
  builder_.Add(std::move(action));
  Recycle(problem);
}

}  // namespace infini::engine
