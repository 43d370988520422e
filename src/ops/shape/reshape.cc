// Views that keep the elements in row-major order and change only the shape.
#include <algorithm>

#include "infini/ops/schemas/shape.h"
#include "ops/builtin.h"
#include "ops/elementwise/copy.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Splits and merges axes in place. Axes merge only if they are neighbours in memory.
std::optional<View> ReshapeView(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Sizes& shape = problem.output().shape();
  View view{Sizes(shape.size(), 1)};
  size_t next_axis = input.rank();
  int64_t available = 1;  // Elements left in the current run of merged input axes.
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (available % shape[axis] != 0) {
      --next_axis;
      if (input.shape[next_axis] == 1) continue;
      if (available == 1) stride = input.strides[next_axis];
      if (input.strides[next_axis] != stride * available) return std::nullopt;
      available *= input.shape[next_axis];
    }
    view.strides[axis] = stride;
    stride *= shape[axis];
    available /= shape[axis];
  }
  return view;
}

std::optional<Dims> ReshapeShape(const Inference& inference) {
  const Dims& input = inference.shape(0);
  const std::optional<Dims>& target = inference.values(schema::Reshape::kShape);
  if (!target) {
    const std::optional<size_t> rank = OperandLength(inference, schema::Reshape::kShape);
    return rank ? std::optional(UnknownDims(*rank)) : std::nullopt;
  }
  const auto refuse = [&](const char* reason) {
    Fail("input is {} and the target is {}; {}", ToString(input), ToString(*target), reason);
  };

  const bool allow_zero = inference.attributes.GetBool("allow_zero");
  Dims shape = *target;
  std::optional<size_t> free_axis;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& dim = shape[axis];
    if (!dim.is_number()) {
      // It may turn out to be one of the special values.
      const bool zero_is_harmless = allow_zero || (axis < input.size() && dim == input[axis]);
      if (!dim.IsNonNegative() || !zero_is_harmless) dim = Dim::Unknown();
    } else if (dim == 0 && !allow_zero) {
      if (axis >= input.size()) refuse("a 0 copies an axis that the input lacks");
      dim = input[axis];
    } else if (dim.number() < 0) {
      if (dim.number() < -1 || free_axis) refuse("only one size may be negative, and must be -1");
      free_axis = axis;
      dim = 1;
    }
  }

  const Dim count = Product(input, 0, input.size());
  if (free_axis) {
    const Dim others = Product(shape, 0, shape.size());
    if (others == 0) refuse("-1 has no single meaning beside a size of 0");
    const std::optional<Dim> rest = count.DivideExactly(others);
    if (!rest && count.is_number() && others.is_number()) refuse("the sizes do not divide evenly");
    shape[*free_axis] = rest ? *rest : Dim::Unknown();
  } else if (count.Differs(Product(shape, 0, shape.size()))) {
    refuse("the numbers of elements differ");
  }
  return shape;
}

void ReshapeOfOpenRank(Inference& inference) {
  if (!inference.inputs[schema::Reshape::kShape]->shape) return;
  const std::optional<size_t> rank = OperandLength(inference, schema::Reshape::kShape);
  if (!rank) return;
  for (Dim& dim : inference.output().shape.emplace(
           inference.values(schema::Reshape::kShape).value_or(UnknownDims(*rank)))) {
    if (!IsKnownToExceed(dim, 0)) dim = Dim::Unknown();
  }
}

std::optional<Dims> FlattenShape(const Inference& inference) {
  const Dims& input = inference.shape(0);
  const int64_t given = inference.attributes.GetInt("axis");
  const size_t axis = given == std::ssize(input) ? input.size() : ResolveAxis(given, input.size());
  return Dims{Product(input, 0, axis), Product(input, axis, input.size())};
}

std::optional<Dims> SqueezeShape(const Inference& inference) {
  const Dims& input = inference.shape(0);
  Dims shape;
  if (!inference.has_input(schema::Squeeze::kAxes)) {
    if (!ToSizes(input)) return std::nullopt;
    std::ranges::remove_copy(input, std::back_inserter(shape), Dim(1));
    return shape;
  }
  const std::optional<Sizes> axes = inference.numbers(schema::Squeeze::kAxes);
  if (!axes) return std::nullopt;
  const std::vector<bool> removed = AxisFlags(*axes, input.size(), /*allows_repeats=*/true);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!removed[axis]) {
      shape.push_back(input[axis]);
    } else if (input[axis].Differs(1)) {
      Fail("input is {}; axis {} must have size 1 to be removed", ToString(input), axis);
    }
  }
  return shape;
}

std::optional<Dims> UnsqueezeShape(const Inference& inference) {
  const Dims& input = inference.shape(0);
  const std::optional<Sizes> axes = inference.numbers(schema::Unsqueeze::kAxes);
  if (!axes) return std::nullopt;
  Dims shape;
  auto next = input.begin();
  for (const bool added : AxisFlags(*axes, input.size() + axes->size())) {
    shape.push_back(added ? Dim(1) : *next++);
  }
  return shape;
}

Definition Reshaping(const char* name, const char* summary, std::vector<Parameter> inputs,
                     Attributes attributes, std::optional<Dims> (*shape_of)(const Inference&)) {
  return WithViewReference({
      .name = name,
      .summary = summary,
      .inputs = std::move(inputs),
      .attributes = std::move(attributes),
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule =
          [shape_of](Inference& inference) {
            inference.output().shape = shape_of(inference);
            if (inference.output().shape) inference.output().values = inference.values(0);
          },
      .view = ReshapeView,
  });
}

}  // namespace

void DefineReshapes(Definitions& definitions) {
  definitions.push_back(Reshaping(schema::Reshape::kName,
                                  "The elements in another shape, where -1 stands for what is "
                                  "left, and 0 for the size in input unless allow_zero.",
                                  schema::Reshape::Inputs(), {{"allow_zero", false}},
                                  ReshapeShape));
  definitions.back().open_rank_rule = ReshapeOfOpenRank;
  definitions.push_back(Reshaping("flatten",
                                  "The elements as a matrix, whose rows are the axes before axis.",
                                  {{"input"}}, {{"axis", 1}}, FlattenShape));
  definitions.push_back(Reshaping(
      schema::Squeeze::kName, "The elements without the given axes of size 1, or without all such.",
      schema::Squeeze::Inputs(), {}, SqueezeShape));
  definitions.push_back(Reshaping(schema::Unsqueeze::kName, "The elements with new axes of size 1.",
                                  schema::Unsqueeze::Inputs(), {}, UnsqueezeShape));
}

}  // namespace infini::ops
