#include <algorithm>

#include "ops/builtin.h"
#include "ops/defs/rules.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"

namespace infini::ops {
namespace {

void ConcatShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  const size_t joined = ResolveAxis(inference.attributes.GetInt("axis"), shape.size());
  for (size_t input = 1; input < inference.inputs.size(); ++input) {
    const Dims& part = inference.shape(input);
    bool fits = part.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      if (axis == joined) {
        shape[axis] = shape[axis] + part[axis];
      } else {
        fits = !shape[axis].Differs(part[axis]);
        if (part[axis].is_number()) shape[axis] = part[axis];
      }
    }
    if (!fits) {
      Fail("{} is {} and {} is {}; they may differ only on axis {}", inference.name(0),
           ToString(inference.shape(0)), inference.name(input), ToString(part), joined);
    }
  }

  const auto is_known = [](const TensorInfo* part) { return part->values.has_value(); };
  if (joined != 0 || !std::ranges::all_of(inference.inputs, is_known)) return;
  Dims& values = inference.output().values.emplace();
  for (const TensorInfo* part : inference.inputs) {
    std::ranges::copy(part->values.value(), std::back_inserter(values));
  }
}

PreparedKernel PrepareConcat(const Problem& problem) {
  struct Part {
    StridedCopy copy;
    int64_t offset;
  };
  const Operand& output = problem.output();
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), output.layout.rank());
  std::vector<Part> parts;
  int64_t position = 0;
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    const Layout& input = problem.input(index).layout;
    parts.push_back({{output.dtype, input, {input.shape, output.strides()}, problem.threads},
                     position * output.strides()[axis]});
    position += input.shape[axis];
  }
  return {[parts, dtype = output.dtype](const Arguments& arguments) {
    for (size_t index = 0; index < parts.size(); ++index) {
      void* place = Advance(arguments.outputs[0], dtype, parts[index].offset);
      if (place != arguments.inputs[index]) parts[index].copy.Run(arguments.inputs[index], place);
    }
  }};
}

}  // namespace

void DefineConcat(Definitions& definitions) {
  definitions.push_back({
      .name = "concat",
      .summary =
          "Joins tensors along an axis. One that already is in its place in out is not copied.",
      .inputs = {{"tensors", Role::kData, Presence::kOneOrMore}},
      .attributes = {{"axis", 0}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = ConcatShape,
      .reference = PrepareConcat,
      .joins_inputs = true,
      .extends_first_input = true,
  });
}

}  // namespace infini::ops
