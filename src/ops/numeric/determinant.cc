// The determinant and the inverse of square matrices.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// By elimination with row pivoting, in place. That leaves the first `size` columns triangular, and
// any further ones take part in it. Gives the sign of the rows' permutation.
double Eliminate(double* matrix, int64_t size, int64_t width) {
  const auto row = [&](int64_t index) { return matrix + index * width; };
  double sign = 1;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k]) || std::isnan(row(i)[k])) pivot = i;
    }
    if (pivot != k) {
      std::swap_ranges(row(k), row(k + 1), row(pivot));
      sign = -sign;
    }
    for (int64_t i = k + 1; i < size; ++i) {
      // A factor of 0 still spreads NaN.
      const double factor = row(k)[k] != 0 ? row(i)[k] / row(k)[k] : 0;
      for (int64_t j = k + 1; j < width; ++j) {
        row(i)[j] -= factor * row(k)[j];
      }
    }
  }
  return sign;
}

// Or its logarithm, which stays finite where the product would overflow.
double Determinant(double* matrix, int64_t size, bool is_logarithm) {
  double product = Eliminate(matrix, size, size);
  double logarithm = 0;
  for (int64_t k = 0; k < size; ++k) {
    const double pivot = matrix[k * size + k];
    product *= is_logarithm ? std::copysign(1.0, pivot) : pivot;
    if (is_logarithm) logarithm += std::log(std::abs(pivot));
  }
  if (!is_logarithm) return product;
  return product < 0 && logarithm != -HUGE_VAL ? std::nan("") : logarithm;
}

// From [matrix | identity] to [anything | inverse]. That of a singular matrix is not finite.
void Invert(double* matrix, int64_t size) {
  Eliminate(matrix, size, 2 * size);
  for (int64_t k = size - 1; k >= 0; --k) {
    double* const own = matrix + 2 * size * k;
    for (int64_t later = k + 1; later < size; ++later) {
      for (int64_t j = size; j < 2 * size; ++j) {
        own[j] -= own[later] * matrix[2 * size * later + j];
      }
    }
    std::for_each(own + size, own + 2 * size, [&](double& x) { x /= own[k]; });
  }
}

PreparedKernel PrepareInverse(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t rows = input.rank() - 2;
  const int64_t size = input.shape.back();
  const StridedLoop matrices({output.Axes(0, rows), input.Axes(0, rows)});
  const auto run = [=, dtype = problem.output().dtype](const Arguments& arguments) {
    auto* copy = static_cast<double*>(arguments.workspace);
    matrices.ForEachElement(0, matrices.count(), [&](const StridedLoop::Offsets& at) {
      std::fill_n(copy, 2 * size * size, 0.0);
      for (int64_t row = 0; row < size; ++row) {
        Load(dtype, arguments.inputs[0], at[1] + row * input.strides[rows], input.strides.back(),
             size, copy + 2 * size * row);
        copy[2 * size * row + size + row] = 1;
      }
      Invert(copy, size);
      for (int64_t row = 0; row < size; ++row) {
        Store(dtype, arguments.outputs[0], at[0] + row * output.strides[rows],
              output.strides.back(), size, copy + 2 * size * row + size);
      }
    });
  };
  return {run, ByteSize(CheckedMultiply(size, 2 * size), DataType::kFloat64)};
}

PreparedKernel PrepareDeterminant(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout matrix = input.Axes(input.rank() - 2, input.rank());
  const StridedLoop matrices({problem.output().layout, input.Axes(0, input.rank() - 2)});
  const bool is_logarithm = problem.attributes.GetBool("logarithm");
  const auto run = [=, dtype = problem.output().dtype](const Arguments& arguments) {
    const int64_t size = matrix.shape[0];
    auto* copy = static_cast<double*>(arguments.workspace);
    matrices.ForEachElement(0, matrices.count(), [&](const StridedLoop::Offsets& at) {
      for (int64_t row = 0; row < size; ++row) {
        Load(dtype, arguments.inputs[0], at[1] + row * matrix.strides[0], matrix.strides[1], size,
             copy + row * size);
      }
      StoreOne(dtype, arguments.outputs[0], at[0], Determinant(copy, size, is_logarithm));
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
      .summary = "The determinant of each matrix in the last two axes, or its logarithm.",
      .inputs = {{"input"}},
      .attributes = {{"logarithm", false}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = DeterminantShape,
      .reference = PrepareDeterminant,
      .is_internal = true,
  });
  definitions.push_back({
      .name = "inverse",
      .summary = "The inverse of each matrix in the last two axes.",
      .inputs = {{"input"}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule =
          [](Inference& inference) {
            DeterminantShape(inference);
            inference.output().shape = inference.shape(0);
          },
      .reference = PrepareInverse,
      .is_internal = true,
  });
}

}  // namespace infini::ops
