#pragma once

#include <memory>
#include <vector>

#include "engine/plan/output_placer.h"
#include "engine/plan/prepared_kernels.h"
#include "engine/plan/tiled_chains.h"

namespace infini::engine {

// The second half of planning a stage: gives each value a layout and memory, and each step its
// action. It reuses the entries of `prepared` that still fit, and replaces the others.
class Planner {
 public:
  Planner(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
          const std::vector<ImportedValue>& imports, ResultPlace result_place);
  // Its parts refer to each other.
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  // Once, and first.
  Plan Run(PreparedSteps& prepared);

  // The plan for other imports, for which only the steps that the difference reaches are planned
  // again. Empty if one of those now needs another number of actions or regions, or if steps are
  // tiled. After that, or an Error, the planner is of no further use.
  std::optional<Plan> Revise(const std::vector<ImportedValue>& imports, ResultPlace result_place,
                             PreparedSteps& prepared);

 private:
  void PlaceImportsAndResults(const std::vector<ImportedValue>& imports);
  std::vector<TiledChain> FindChains() const;
  void PlanStep(size_t index, PreparedSteps& prepared);
  void PlanView(const Step& step);
  void PlanKernel(const Step& step, std::shared_ptr<const PreparedStep>& last);
  ops::Problem StartProblem(const Step& step);
  void Recycle(ops::Problem& problem);

  const Program& program_;
  const Stage& stage_;
  const InfiniOpsRuntime& runtime_;
  StageShapes shapes_;
  PlanBuilder builder_;
  ValueLocations locations_;
  StageResults results_;
  OutputPlacer outputs_;
  PreparedKernels kernels_;
  bool may_have_chains_;
  bool has_chains_ = false;
  bool shows_values_ = false;
  // Where each step starts, then the results, and where those end.
  std::vector<PlanBuilder::Mark> marks_;
  // The lists of the last Problem, which are too large to allocate for every step.
  std::vector<std::optional<ops::Operand>> spare_inputs_;
  std::vector<ops::Operand> spare_outputs_;
  std::optional<DueSteps> due_;  // From the first revision on.
};

}  // namespace infini::engine
