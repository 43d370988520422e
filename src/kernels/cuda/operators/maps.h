// Prepared elementwise work, which the larger kernels use too.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/cuda/device/elementwise.h"
#include "kernels/cuda/device/movement.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

// For a unary operator's name, or "" for none. Empty if the kernels lack that function.
std::optional<Unary> FindUnary(std::string_view name);
// It must be one that they have.
Activation ActivationNamed(std::string_view name, const ops::Floats& parameters);
// The one that a conv, a matmul or a multiply_add ends with.
Activation ActivationOf(const ops::Attributes& attributes);
inline Activation ActivationOf(const Problem& problem) { return ActivationOf(problem.attributes); }
// Whether it gives the same on a value that has been rounded to the result's type.
inline bool CommutesWithRounding(const Activation& activation) {
  using enum Unary;
  return activation.function == kNone || activation.function == relu ||
         activation.function == clamp;
}

class Map {
 public:
  // The inputs are broadcast to the output's shape.
  Map(MapKind kind, const Operand& output, const std::vector<Operand>& inputs,
      Activation activation = {}, double alpha = 1);

  void Run(void* output, const std::array<const void*, 3>& inputs, void* stream,
           ops::Finding* error_flag = nullptr) const;

 private:
  MapCall call_;
};

// Between two layouts of one shape.
class Copy {
 public:
  Copy(DataType dtype, const Layout& source, const Layout& target);

  void Run(const void* source, void* target, void* stream) const;

 private:
  std::variant<Map, TransposeCall> method_;
};

// Puts `kept` into `output`, after so many elements along each axis. The pointers are left to set.
PadCall PadCallOf(DataType dtype, PadMode mode, const Layout& kept, const Sizes& before,
                  const Layout& output);

}  // namespace infini::cuda
