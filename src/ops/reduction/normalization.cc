// Operators that rescale each row of a tensor by the row's own statistics.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "infini/ops/schemas/elementwise.h"
#include "infini/ops/schemas/normalization.h"
#include "ops/builtin.h"
#include "ops/host/map.h"
#include "ops/host/softmax.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// `line` is the row's index along the axis before it, or 0 if there is none.
using RowFunction =
    std::function<void(std::span<double> row, int64_t line, const Arguments& arguments)>;

// Widens each row, which spans the axes from `begin` up to `end`, and lets `transform` change it.
PreparedKernel PrepareRowwise(const Problem& problem, size_t begin, size_t end,
                              RowFunction transform) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  AxisOrder other_axes;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    if (axis < begin || axis >= end) other_axes.push_back(axis);
  }
  Layout lines{input.shape, Sizes(input.rank(), 0)};
  if (begin > 0) lines.strides[begin - 1] = 1;
  const StridedLoop rows(
      {output.Permuted(other_axes), input.Permuted(other_axes), lines.Permuted(other_axes)});
  const StridedLoop columns({output.Axes(begin, end), input.Axes(begin, end)},
                            StridedLoop::Walk::kRowMajor);
  const int64_t length = columns.count();
  const auto run = [=, transform = std::move(transform), dtype = problem.output().dtype,
                    threads = problem.threads](const Arguments& arguments) {
    ParallelRanges(threads, rows.count(), length, [&](int64_t first, int64_t last, int worker) {
      double* row = static_cast<double*>(arguments.workspace) + worker * length;
      rows.ForEachElement(first, last, [&](const StridedLoop::Offsets& start) {
        double* next = row;
        columns.ForEachRun(0, length, [&](const StridedLoop::Offsets& offsets, int64_t count) {
          Load(dtype, arguments.inputs[0], start[1] + offsets[1], columns.steps()[1], count, next);
          next += count;
        });
        transform({row, next}, start[2], arguments);
        next = row;
        columns.ForEachRun(0, length, [&](const StridedLoop::Offsets& offsets, int64_t count) {
          Store(dtype, arguments.outputs[0], start[0] + offsets[0], columns.steps()[0], count,
                next);
          next += count;
        });
      });
    });
  };
  return {run, ByteSize(length, DataType::kFloat64) * problem.threads};
}

size_t AxisOf(const Problem& problem) {
  return ResolveAxis(problem.attributes.GetInt("axis"), problem.output().layout.rank());
}

bool IsAlongLastAxis(const Signature& signature) {
  const int64_t axis = signature.attributes.GetInt("axis");
  const std::optional<Dims>& shape = signature.outputs[0].shape;
  return axis == -1 || (shape && axis + 1 == std::ssize(*shape));
}

Expressions DecomposeSoftmax(bool logarithm, const Expressions& inputs,
                             const Attributes& attributes) {
  const Expression input = inputs[schema::Unary::kInput];
  const Sizes axes = {attributes.GetInt("axis")};
  const Expression x = input.Widened();
  const Expression shifted = x - x.Reduce("reduce_max", axes);
  const Expression powers = shifted.Apply("exp");
  if (!logarithm) return {(powers / powers.Reduce("reduce_sum", axes)).Cast(input.dtype())};
  // The 1 of the largest element stays out of the sum, where it would swallow tiny terms.
  const Expression ones = shifted.With("equal", {x.Like(0)}).With("where", {x.Like(1), x.Like(0)});
  const Expression rest =
      (powers - ones).Reduce("reduce_sum", axes) + (ones.Reduce("reduce_sum", axes) + -1);
  return {(shifted - rest.Apply("log1p")).Cast(input.dtype())};
}

Definition Softmax(const char* name, bool logarithm) {
  const auto transform = [logarithm](std::span<double> row, int64_t, const Arguments&) {
    ApplySoftmax(row, logarithm);
  };
  return {
      .name = name,
      .summary = logarithm ? "The logarithm of the softmax along an axis."
                           : "exp(input), divided by its sum along an axis.",
      .inputs = {{"input"}},
      .attributes = {{"axis", -1}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule =
          [](Inference& inference) {
            ResolveAxis(inference.attributes.GetInt("axis"), inference.shape(0).size());
            inference.output().shape = inference.shape(0);
          },
      .reference =
          [transform](const Problem& problem) {
            return PrepareRowwise(problem, AxisOf(problem), AxisOf(problem) + 1, transform);
          },
      .decomposition = std::bind_front(DecomposeSoftmax, logarithm),
      .in_place_inputs = {0},
      .is_row_wise = IsAlongLastAxis,
  };
}

void CausalSoftmaxShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  if (input.size() < 2 || IsKnownToExceed(input[input.size() - 2], input.back())) {
    Fail("{} must be [..., S, T] with S <= T, but is {}", inference.name(0), ToString(input));
  }
  inference.output().shape = input;
}

PreparedKernel PrepareCausalSoftmax(const Problem& problem) {
  const Sizes& shape = problem.output().shape();
  const auto transform = [past = shape.back() - shape[shape.size() - 2]](
                             std::span<double> row, int64_t line, const Arguments&) {
    ApplySoftmax(row.first(past + line + 1), false);
    std::ranges::fill(row.subspan(past + line + 1), 0);
  };
  return PrepareRowwise(problem, shape.size() - 1, shape.size(), transform);
}

Definition CausalSoftmax() {
  return {
      .name = "causal_softmax",
      .summary =
          "For input [..., S, T], row i is the softmax of its first T - S + i + 1 elements, "
          "followed by zeros.",
      .inputs = {{"input"}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = CausalSoftmaxShape,
      .reference = PrepareCausalSoftmax,
      .in_place_inputs = {0},
  };
}

// An element of a weight or a bias, which may be omitted.
double ElementOr(double otherwise, const std::optional<Operand>& operand, const void* data,
                 int64_t index) {
  if (!operand) return otherwise;
  return LoadOne<double>(operand->dtype, data, operand->layout.OffsetOf(index));
}

void LayerNormShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const size_t axis = ResolveAxis(inference.attributes.GetInt("axis"), input.size());
  const Dims row(input.begin() + static_cast<ptrdiff_t>(axis), input.end());
  RequireShapeBeside(inference, schema::LayerNorm::kWeight, row);
  RequireShapeBeside(inference, schema::LayerNorm::kBias, row);
  inference.output().shape = input;
}

PreparedKernel PrepareLayerNorm(const Problem& problem) {
  const auto transform = [epsilon = problem.attributes.GetFloat("eps"), operands = problem.inputs](
                             std::span<double> row, int64_t, const Arguments& arguments) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double variance = 0;
    for (const double x : row) {
      variance += (x - mean) * (x - mean) / count;
    }
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      row[i] = (row[i] - mean) / std::sqrt(variance + epsilon) *
                   ElementOr(1, operands[schema::LayerNorm::kWeight],
                             arguments.inputs[schema::LayerNorm::kWeight], i) +
               ElementOr(0, operands[schema::LayerNorm::kBias],
                         arguments.inputs[schema::LayerNorm::kBias], i);
    }
  };
  return PrepareRowwise(problem, AxisOf(problem), problem.output().layout.rank(), transform);
}

// x / sqrt(mean(x * x) + eps) * weight. The weight may be omitted.
Expression OverRootMeanSquare(const Expression& x, const Sizes& axes, const Expression& weight,
                              const Attributes& attributes) {
  const Expression mean_square = (x * x).Reduce("reduce_mean", axes);
  const Expression result = x / (mean_square + attributes.GetFloat("eps")).Apply("sqrt");
  return weight ? result * weight.Widened() : result;
}

Expressions DecomposeLayerNorm(const Expressions& inputs, const Attributes& attributes) {
  using enum schema::LayerNorm::Input;
  const Expression x = inputs[kInput].Widened();
  const int64_t first = attributes.GetInt("axis");
  const std::optional<int64_t> rank = x.rank();
  if (!rank) return {};
  Sizes axes;
  for (auto axis = static_cast<int64_t>(ResolveAxis(first, *rank)); axis < *rank; ++axis) {
    axes.push_back(axis);
  }
  const Expression scaled =
      OverRootMeanSquare(x - x.Reduce("reduce_mean", axes), axes, inputs[kWeight], attributes);
  return {(inputs[kBias] ? scaled + inputs[kBias].Widened() : scaled).Cast(inputs[kInput].dtype())};
}

Definition LayerNorm() {
  return {
      .name = schema::LayerNorm::kName,
      .summary =
          "(input - mean) / sqrt(variance + eps) * weight + bias, over all axes from axis on, "
          "whose shape the weight and the bias must have.",
      .inputs = schema::LayerNorm::Inputs(),
      .attributes = {{"axis", -1}, {"eps", 1e-5}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = LayerNormShape,
      .reference = PrepareLayerNorm,
      .decomposition = DecomposeLayerNorm,
      .in_place_inputs = {0},
      .is_row_wise = IsAlongLastAxis,
  };
}

// In both RMS norms, the weight is the last input.
void RmsNormType(Inference& inference) {
  const size_t weight = inference.inputs.size() - 1;
  RequireType(inference, 0, TypeClass::kFloat);
  const DataType dtype = inference.dtype(0);
  for (size_t input = 1; input <= weight; ++input) {
    if (!inference.has_input(input)) continue;
    const DataType own = inference.dtype(input);
    const bool may_differ =
        input == weight && IsHalf(dtype) && (IsHalf(own) || own == DataType::kFloat32);
    if (!may_differ) RequireSameType(inference, 0, input);
  }
  for (TensorInfo& output : inference.outputs) {
    output.dtype = dtype;
  }
}

void RmsNormShape(Inference& inference) {
  if (const double eps = inference.attributes.GetFloat("eps"); !(eps >= 0)) {
    Fail(Error::Kind::kArgument, "eps must be 0 or more, but is {}", eps);
  }
  const size_t weight = inference.inputs.size() - 1;
  const Dims& input = inference.shape(0);
  if (input.empty()) Fail("{} needs at least one axis", inference.name(0));
  if (weight > 1) RequireShapeBeside(inference, schema::AddRmsNorm::kResidual, input);
  RequireShapeBeside(inference, weight, {input.back()});
  for (TensorInfo& output : inference.outputs) {
    output.shape = input;
  }
}

PreparedKernel PrepareRmsNorm(const Problem& problem) {
  const auto transform = [epsilon = problem.attributes.GetFloat("eps"),
                          weight = problem.inputs[schema::RmsNorm::kWeight]](
                             std::span<double> row, int64_t, const Arguments& arguments) {
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const double size = std::sqrt(squares / static_cast<double>(row.size()) + epsilon);
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      row[i] = row[i] / size * ElementOr(1, weight, arguments.inputs[schema::RmsNorm::kWeight], i);
    }
  };
  const size_t rank = problem.output().layout.rank();
  return PrepareRowwise(problem, rank - 1, rank, transform);
}

Expressions DecomposeRmsNorm(const Expressions& inputs, const Attributes& attributes) {
  const Expression x = inputs[schema::RmsNorm::kInput];
  return {OverRootMeanSquare(x.Widened(), {-1}, inputs[schema::RmsNorm::kWeight], attributes)
              .Cast(x.dtype())};
}

Definition RmsNorm() {
  return {
      .name = schema::RmsNorm::kName,
      .summary =
          "input / sqrt(mean(input ** 2) + eps) * weight, over the last axis. With float16 or "
          "bfloat16, "
          "the weight may be float32 or the other of those.",
      .inputs = schema::RmsNorm::Inputs(),
      .attributes = {{"eps", 1e-6}},
      .type_rule = RmsNormType,
      .shape_rule = RmsNormShape,
      .reference = PrepareRmsNorm,
      .decomposition = DecomposeRmsNorm,
      .in_place_inputs = {0},
      .is_row_wise = [](const Signature&) { return true; },
  };
}

PreparedKernel PrepareAddRmsNorm(const Problem& problem) {
  using enum schema::AddRmsNorm::Input;
  constexpr size_t kSum = schema::AddRmsNorm::kResidualOut;
  Problem addition = problem;
  addition.inputs.pop_back();
  addition.outputs = {problem.output(kSum)};
  Problem norm = problem;
  norm.inputs = {problem.output(kSum), problem.inputs[kWeight]};
  const PreparedKernel normalize = PrepareRmsNorm(norm);
  return {
      [add = PrepareMap<double, 2>(addition, std::plus{}), normalize](const Arguments& arguments) {
        add.run({arguments.inputs, arguments.outputs + kSum, nullptr, nullptr});
        const std::array<const void*, 2> inputs = {arguments.outputs[kSum],
                                                   arguments.inputs[kWeight]};
        normalize.run({inputs.data(), arguments.outputs, arguments.workspace, nullptr});
      },
      normalize.workspace_bytes};
}

Expressions DecomposeAddRmsNorm(const Expressions& inputs, const Attributes& attributes) {
  using enum schema::AddRmsNorm::Input;
  const Expression sum = inputs[kInput] + inputs[kResidual];
  return {sum.With(schema::RmsNorm::kName, {inputs[kWeight]}, attributes), sum};
}

Definition AddRmsNorm() {
  return {
      .name = schema::AddRmsNorm::kName,
      .summary = "residual_out = input + residual, and out is the rms_norm of residual_out.",
      .inputs = schema::AddRmsNorm::Inputs(),
      .outputs = schema::AddRmsNorm::Outputs(),
      .attributes = {{"eps", 1e-6}},
      .type_rule = RmsNormType,
      .shape_rule = RmsNormShape,
      .reference = PrepareAddRmsNorm,
      .decomposition = DecomposeAddRmsNorm,
      .in_place_inputs = {0, 1},
  };
}

}  // namespace

void DefineNormalizations(Definitions& definitions) {
  definitions.push_back(Softmax("softmax", false));
  definitions.push_back(Softmax("log_softmax", true));
  definitions.push_back(CausalSoftmax());
  definitions.push_back(LayerNorm());
  definitions.push_back(RmsNorm());
  definitions.push_back(AddRmsNorm());
}

}  // namespace infini::ops
