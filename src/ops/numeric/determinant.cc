#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// By elimination with row pivoting, in place.
double Determinant(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k]) || std::isnan(row(i)[k])) pivot = i;
    }
    if (pivot != k) {
      std::swap_ranges(row(k), row(k + 1), row(pivot));
      product = -product;
    }
    product *= row(k)[k];
    if (row(k)[k] == 0) continue;
    for (int64_t i = k + 1; i < size; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k + 1; j < size; ++j) {
        row(i)[j] -= factor * row(k)[j];
      }
    }
  }
  return product;
}

PreparedKernel PrepareDeterminant(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout matrix = input.Axes(input.rank() - 2, input.rank());
  const StridedLoop matrices({problem.output().layout, input.Axes(0, input.rank() - 2)});
  const auto run = [=, dtype = problem.output().dtype](const Arguments& arguments) {
    const int64_t size = matrix.shape[0];
    auto* copy = static_cast<double*>(arguments.workspace);
    matrices.ForEachElement(0, matrices.count(), [&](const StridedLoop::Offsets& at) {
      for (int64_t row = 0; row < size; ++row) {
        Load(dtype, arguments.inputs[0], at[1] + row * matrix.strides[0], matrix.strides[1], size,
             copy + row * size);
      }
      StoreOne(dtype, arguments.outputs[0], at[0], Determinant(copy, size));
    });
  };
  return {run, ByteSize(matrix.count(), DataType::kFloat64)};
}

void DeterminantShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  if (input.size() < 2 || input.back().Differs(input[input.size() - 2])) {
    Fail("input must be [..., M, M], but is {}", ToString(input));
  }
  inference.output().shape.emplace(input.begin(), input.end() - 2);
}

}  // namespace

void DefineDeterminant(Definitions& definitions) {
  definitions.push_back({
      .name = "determinant",
      .summary = "The determinant of each matrix in the last two axes.",
      .inputs = {{"input"}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = DeterminantShape,
      .reference = PrepareDeterminant,
      .is_internal = true,
  });
}

}  // namespace infini::ops
