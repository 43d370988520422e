#pragma once

#include "infini/ops/kernel.h"
#include "kernels/cpu/block_walk.h"
#include "kernels/cpu/elementwise/map_program.h"

namespace infini::cpu {

// A formula on whole tensors of any strides, whose inputs broadcast to the output.
class Map {
 public:
  // The formula must have a vector form.
  Map(const Formula& formula, const std::vector<ops::Operand>& inputs, const ops::Layout& output,
      int threads);

  void Run(const void* const* inputs, void* output) const;

 private:
  MapProgram program_;
  BlockWalk walk_;  // Over the output, then the inputs.
  int threads_;
  bool is_far_;
};

// The kernel of an elementwise operator.
ops::PreparedKernel PrepareMap(std::string_view op, const ops::Problem& problem);

}  // namespace infini::cpu
