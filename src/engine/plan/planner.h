#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/plan/plan_builder.h"
#include "engine/plan/slots.h"

namespace infini::engine {

// A prepared kernel with what it was prepared for.
struct PreparedStep {
  std::vector<std::optional<ops::Operand>> inputs;
  std::vector<ops::Operand> outputs;
  ops::PreparedKernel kernel;

  bool Fits(const ops::Problem& problem) const {
    return inputs == problem.inputs && outputs == problem.outputs;
  }
};

// One entry per step of a stage, null until that step has been prepared.
using PreparedSteps = std::vector<std::shared_ptr<const PreparedStep>>;

using Operands = std::vector<std::optional<ops::Operand>>;

// The second half of planning a stage: gives each value a layout and memory, and each step its
// action. It reuses the entries of `prepared` that still fit, and replaces the others.
class Planner {
 public:
  Planner(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
          const std::vector<ImportedValue>& imports, ResultPlace result_place);

  // Once, and first.
  Plan Run(PreparedSteps& prepared);

  // The plan for other imports, for which only the steps that the difference reaches are planned
  // again. Empty if one of those now needs another number of actions or regions. After that, or an
  // Error, the planner is of no further use.
  std::optional<Plan> Revise(const std::vector<ImportedValue>& imports, ResultPlace result_place,
                             PreparedSteps& prepared);

 private:
  // One place where a value is, and when it got there.
  struct Copy {
    Placed placed;
    size_t turn;
  };

  void PlaceImportsAndResults(const std::vector<ImportedValue>& imports);
  std::optional<PlannedResult> InSpareCapacity(const Stage::Result& result,
                                               const std::vector<ImportedValue>& imports);
  void PlanStep(size_t index, PreparedSteps& prepared);
  Plan Deliver();

  ops::Operand DenseOperand(ValueId value) const;
  Device PlaceOf(const Stage::Result& result) const;
  void Define(ValueId value, const Placed& placed);
  void ForgetLaterCopies(ValueId value);
  std::vector<Copy>& CopiesOf(ValueId value);
  const Placed& Original(ValueId value) { return CopiesOf(value).front().placed; }
  Placed Fit(ValueId value, Device device, ops::Access access);

  ops::Problem StartProblem(const Step& step);
  void Recycle(ops::Problem& problem);
  void PlanView(const Step& step);
  std::optional<Placed> ResultOn(Device device, ValueId value) const;
  Placed Temporary(ValueId value, const ops::Problem& writer, ops::Access access);
  Placed PlaceWhole(ValueId value, const ops::Problem& writer, ops::Access access);
  const Placed& Root(ValueId root, const ops::Problem& writer, ops::Access access);
  Placed PlaceOutput(ValueId value, const ops::Problem& writer, ops::Access access);
  bool PartsAreInPlace(const Step& concat, const Action& action, const Placed& output) const;
  void Prepare(const Step& step, const ops::Problem& problem,
               std::shared_ptr<const PreparedStep>& last);
  void PlanKernel(const Step& step, std::shared_ptr<const PreparedStep>& last);

  const Program& program_;
  const Stage& stage_;
  const InfiniOpsRuntime& runtime_;
  ResultPlace result_place_;
  StageShapes shapes_;
  SlotAssigner slot_assigner_;
  Slots slots_;
  PlanBuilder builder_;
  ByValue<std::vector<Copy>> copies_;
  // The last few of each family of steps, newest first.
  std::unordered_map<size_t, std::array<std::shared_ptr<const PreparedStep>, 4>> recent_;
  std::unordered_map<ValueId, Placed> roots_;
  std::vector<PlannedResult> results_;
  std::unordered_map<ValueId, size_t> result_of_;
  // 0 for the imports, then one more than the index of the step, and so on for the results.
  size_t turn_ = 0;
  bool shows_values_ = false;
  // Where each step starts, then the results, and where those end.
  std::vector<PlanBuilder::Mark> marks_;
  // The lists of the last Problem, which are too large to allocate for every step.
  Operands spare_inputs_;
  std::vector<ops::Operand> spare_outputs_;
  std::optional<DueSteps> due_;  // From the first revision on.
};

}  // namespace infini::engine
