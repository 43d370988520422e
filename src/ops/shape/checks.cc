// Operators that pass their input on, or refuse it.
#include "infini/ops/schemas/shape.h"
#include "ops/builtin.h"
#include "ops/elementwise/copy.h"
#include "ops/host/map.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void RequiredShape(Inference& inference) {
  Dims shape = inference.shape(0);
  if (const std::optional<Dims>& needed = inference.values(schema::RequireShape::kShape)) {
    const auto may_be_equal = [](const Dim& a, const Dim& b) { return !a.Differs(b); };
    if (!std::ranges::equal(shape, *needed, may_be_equal)) {
      Fail("{} must have shape {}, but has {}", inference.attributes.GetString("name"),
           ToString(*needed), ToString(shape));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_number()) shape[axis] = (*needed)[axis];
    }
  }
  inference.output().shape = std::move(shape);
}

Definition RequireShapeOperator() {
  return WithViewReference({
      .name = schema::RequireShape::kName,
      .summary = "The input, which must have this shape.",
      .inputs = schema::RequireShape::Inputs(),
      .attributes = {{"name", "input"}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = RequiredShape,
      .view = [](const Problem& problem) { return View{problem.input(0).strides()}; },
      .is_internal = true,
  });
}

Definition RequireRangeOperator() {
  return {
      .name = schema::RequireRange::kName,
      .summary = "The input, whose elements must lie from 0 to highest.",
      .inputs = schema::RequireRange::Inputs(),
      .attributes = {{"name", "input"}},
      .type_rule = UniformType(TypeClass::kInteger),
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            const auto checked = [name = problem.attributes.GetString("name")](int64_t x,
                                                                               int64_t highest) {
              if (x < 0 || x > highest) RefuseOutOfRange(name, x, highest);
              return x;
            };
            return PrepareMap<int64_t, 2>(problem, checked);
          },
      .is_internal = true,
  };
}

}  // namespace

void DefineChecks(Definitions& definitions) {
  definitions.push_back(RequireShapeOperator());
  definitions.push_back(RequireRangeOperator());
}

}  // namespace infini::ops
