#pragma once

#include <memory>
#include <vector>

#include "engine/exec/plan.h"
#include "engine/exec/shapes.h"

namespace infini::engine {

// A prepared kernel with what it was prepared for.
struct PreparedStep {
  std::vector<std::optional<ops::Operand>> inputs;
  std::vector<ops::Operand> outputs;
  ops::PreparedKernel kernel;
};

// One entry per step of a stage, null until that step has been prepared.
using PreparedSteps = std::vector<std::shared_ptr<const PreparedStep>>;

// The second half of planning a stage: gives each value a layout and memory, and each step its
// action. It reuses the entries of `prepared` that still fit, and replaces the others.
Plan MakePlan(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
              const std::vector<ImportedValue>& imports, ResultPlace result_place,
              PreparedSteps& prepared);

}  // namespace infini::engine
