// What a kernel does to its float32 result: an operator's activation, or a whole program.
#pragma once

#include <memory>
#include <optional>

#include "infini/ops/definition.h"
#include "kernels/cpu/elementwise/map.h"

namespace infini::cpu {

// Empty unless the activation only clamps.
std::optional<Bounds> BoundsOf(const ops::Attributes& attributes);

// Rows of results, whose columns are channels.
struct ResultBlock {
  float* data;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  int64_t first_channel = 0;
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
};

// Bounds are applied in registers by the microkernel; anything else by ApplyRest, while the result
// is still in the cache.
class Activation {
 public:
  Activation() = default;
  // The attributes must pass HasVectorForm.
  explicit Activation(const ops::Attributes& attributes);

  static bool HasVectorForm(const ops::Attributes& attributes);

  const Bounds* bounds() const { return bounds_ ? &*bounds_ : nullptr; }

  // The residual for the microkernel to add, which is none if the program reads it.
  const float* Added(const float* residual) const {
    return program_ && program_->reads_residual() ? nullptr : residual;
  }

  void ApplyRest(const ResultBlock& block) const {
    if (rest_) RunRest(block);
  }

 private:
  void RunRest(const ResultBlock& block) const;

  std::optional<Bounds> bounds_;
  ops::SharedProgram program_;
  std::shared_ptr<const MapProgram> rest_;
};

// A pass of its own that writes activation(formula(operands) + residual) to a problem's output,
// for a kernel whose results do not come in rows of channels. An operand may be the output.
class FinishingPass {
 public:
  FinishingPass(const ops::Problem& problem, const ops::Definition::Epilogue& epilogue,
                std::vector<ops::Operand> operands, const Formula& formula);

  void Run(std::initializer_list<const void*> operands, const ops::Arguments& arguments) const;

 private:
  ops::SharedProgram program_;
  std::optional<size_t> residual_input_;
  std::optional<Map> map_;
};

}  // namespace infini::cpu
