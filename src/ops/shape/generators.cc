// Operators whose result follows from shapes and shape operands alone.
#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "infini/ops/schemas/shape.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// The sizes from axis "start" up to "end", which are clamped as in a Python slice.
Dims SelectSizes(const Dims& shape, const Attributes& attributes) {
  const int64_t rank = std::ssize(shape);
  const auto resolve = [&](const char* name) {
    const int64_t axis = attributes.GetInt(name);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = resolve("start");
  return {shape.begin() + start, shape.begin() + std::max(start, resolve("end"))};
}

Definition Shape() {
  return {
      .name = "shape",
      .summary = "The sizes of the axes from start up to end, as int64.",
      .inputs = {{"input", Role::kShapeOnly}},
      .attributes = {{"start", 0}, {"end", std::numeric_limits<int64_t>::max()}},
      .type_rule = [](Inference& inference) { inference.output().dtype = DataType::kInt64; },
      .shape_rule =
          [](Inference& inference) {
            const Dims sizes = SelectSizes(inference.shape(0), inference.attributes);
            inference.output().shape = Dims{std::ssize(sizes)};
            inference.output().values = sizes;
          },
      .open_rank_rule = [](Inference& inference) { inference.output().shape = UnknownDims(1); },
      .reference = [](const Problem& problem) -> PreparedKernel {
        const Dims sizes = SelectSizes(ToDims(problem.input(0).shape()), problem.attributes);
        return {[sizes = ToSizes(sizes).value(),
                 step = problem.output().strides()[0]](const Arguments& arguments) {
          Store(DataType::kInt64, arguments.outputs[0], 0, step, std::ssize(sizes), sizes.data());
        }};
      },
      .is_internal = true,
  };
}

Dim RangeLength(const Inference& inference) {
  Dims bounds;
  for (size_t input = 0; input < 3; ++input) {
    RequireOneNumber(inference, input);
    const std::optional<Dims>& values = inference.values(input);
    if (!values) return Dim::Unknown();
    bounds.push_back(values->front());
  }
  Dim distance = bounds[1] - bounds[0];
  const Dim& step = bounds[2];
  if (step == 0) Fail("the step must not be 0");
  if (step == 1 && distance.IsNonNegative()) return distance;
  if (!step.is_number() || !distance.is_number()) return Dim::Unknown();
  const int64_t direction = step.number() > 0 ? 1 : -1;
  const int64_t span = CheckedMultiply(distance.number(), direction);
  return span <= 0 ? 0 : (span - 1) / CheckedMultiply(step.number(), direction) + 1;
}

Definition Range() {
  return {
      .name = schema::Range::kName,
      .summary = "The integers from start up to limit, in steps.",
      .inputs = schema::Range::Inputs(),
      .type_rule = UniformType(TypeClass::kInteger),
      .shape_rule =
          [](Inference& inference) { inference.output().shape = Dims{RangeLength(inference)}; },
      .reference = [](const Problem& problem) -> PreparedKernel {
        return {[start = problem.input(schema::Range::kStart).values[0],
                 step = problem.input(schema::Range::kStep).values[0],
                 output = problem.output()](const Arguments& arguments) {
          for (int64_t i = 0; i < output.shape()[0]; ++i) {
            StoreOne(output.dtype, arguments.outputs[0], i * output.strides()[0], start + i * step);
          }
        }};
      },
  };
}

}  // namespace

void DefineGenerators(Definitions& definitions) {
  definitions.push_back(Shape());
  definitions.push_back(Range());
}

}  // namespace infini::ops
