#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/compile/program.h"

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

// Lets the steps of a family, such as those of repeated layers, share one prepared kernel.
class PreparedKernels {
 public:
  // Makes `last` fit the problem. It asks the kernel only if no recent preparation does.
  void Prepare(const Step& step, const ops::Problem& problem,
               std::shared_ptr<const PreparedStep>& last);

 private:
  // The last few of each family, newest first.
  std::unordered_map<size_t, std::array<std::shared_ptr<const PreparedStep>, 4>> recent_;
};

}  // namespace infini::engine
