// Operators that rescale each row of a tensor by the row's own statistics.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "ops/builtin.h"
#include "ops/defs/rules.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::ops {
namespace {

using RowFunction = std::function<void(std::span<double> row, const Arguments& arguments)>;

// Widens each row, which spans the axes from `begin` up to `end`, and lets `transform` change it.
PreparedKernel PrepareRowwise(const Problem& problem, size_t begin, size_t end,
                              RowFunction transform) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  AxisOrder other_axes;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    if (axis < begin || axis >= end) other_axes.push_back(axis);
  }
  const StridedLoop rows({output.Permuted(other_axes), input.Permuted(other_axes)});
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
        transform({row, next}, arguments);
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

Definition Softmax(const char* name, bool logarithm) {
  const auto transform = [logarithm](std::span<double> row, const Arguments&) {
    const double largest = std::accumulate(row.begin(), row.end(), row[0], Maximum<double>);
    double sum = 0;
    for (const double x : row) {
      sum += std::exp(x - largest);
    }
    for (double& x : row) {
      x = logarithm ? x - largest - std::log(sum) : std::exp(x - largest) / sum;
    }
  };
  return {
      .name = name,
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
  };
}

void LayerNormShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const size_t axis = ResolveAxis(inference.attributes.GetInt("axis"), input.size());
  const Dims row(input.begin() + static_cast<ptrdiff_t>(axis), input.end());
  const auto may_match = [](const Dim& a, const Dim& b) { return !a.Differs(b); };
  for (const size_t index : {1, 2}) {
    if (inference.has_input(index) && !std::ranges::equal(inference.shape(index), row, may_match)) {
      Fail("input is {}, so {} must be {}, but is {}", ToString(input), inference.name(index),
           ToString(row), ToString(inference.shape(index)));
    }
  }
  inference.output().shape = input;
}

PreparedKernel PrepareLayerNorm(const Problem& problem) {
  const auto transform = [epsilon = problem.attributes.GetFloat("epsilon"),
                          operands = problem.inputs](std::span<double> row,
                                                     const Arguments& arguments) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    double variance = 0;
    for (const double x : row) {
      variance += (x - mean) * (x - mean) / count;
    }
    const auto element = [&](size_t input, int64_t index, double otherwise) {
      const std::optional<Operand>& operand = operands[input];
      if (!operand) return otherwise;
      return LoadOne<double>(operand->dtype, arguments.inputs[input],
                             operand->layout.OffsetOf(index));
    };
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      row[i] =
          (row[i] - mean) / std::sqrt(variance + epsilon) * element(1, i, 1) + element(2, i, 0);
    }
  };
  return PrepareRowwise(problem, AxisOf(problem), problem.output().layout.rank(), transform);
}

// Over all axes from "axis" on, whose shape the weight and the bias must have.
Definition LayerNorm() {
  return {
      .name = "layer_norm",
      .inputs = {{"input"}, Optional("weight"), Optional("bias")},
      .attributes = {{"axis", -1}, {"epsilon", 1e-5}},
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = LayerNormShape,
      .reference = PrepareLayerNorm,
  };
}

}  // namespace

void DefineNormalizations(Definitions& definitions) {
  definitions.push_back(Softmax("softmax", false));
  definitions.push_back(Softmax("log_softmax", true));
  definitions.push_back(LayerNorm());
}

}  // namespace infini::ops
