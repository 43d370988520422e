#pragma once

#include <memory>
#include <vector>

#include "engine/exec/plan.h"
#include "engine/exec/shapes.h"

namespace infini::engine {

// A step's latest prepared kernel, so that a new plan prepares only the steps that changed.
struct LastPrepared {
  std::vector<std::optional<ops::Operand>> inputs;
  std::vector<ops::Operand> outputs;
  std::shared_ptr<const ops::PreparedKernel> kernel;
};

// The second half of planning a stage: gives each value a layout and memory, and each step its
// action. `last_prepared` has one entry per step of the stage.
Plan MakePlan(const Program& program, const Stage& stage, const InfiniOpsRuntime& runtime,
              const std::vector<ImportedValue>& imports, std::vector<LastPrepared>& last_prepared);

}  // namespace infini::engine
