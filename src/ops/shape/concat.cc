#include <algorithm>

#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

[[noreturn]] void RefuseParts(const Inference& inference, size_t a, size_t b, size_t joined) {
  Fail("{} is {} and {} is {}; they may differ only on axis {}", inference.name(a),
       ToString(inference.shape(a)), inference.name(b), ToString(inference.shape(b)), joined);
}

// The size of another axis than the joined one. An empty part has no say, since it may have lost
// its sizes, as the result of a loop that never ran has. If all are empty, the first decides.
Dim CommonSize(const Inference& inference, const std::vector<size_t>& filled, size_t joined,
               size_t axis) {
  Dim size = inference.shape(filled.empty() ? 0 : filled[0])[axis];
  for (const size_t input : filled) {
    const Dim& own = inference.shape(input)[axis];
    if (size.Differs(own)) RefuseParts(inference, filled[0], input, joined);
    if (own.is_number()) size = own;
  }
  const auto has_no_other = [&](const TensorInfo* part) {
    const Dims& shape = part->shape.value();
    return shape[joined] == 0 || shape[axis] == size;
  };
  return !filled.empty() || std::ranges::all_of(inference.inputs, has_no_other) ? size
                                                                                : Dim::Unknown();
}

void ConcatShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0).size(), 0);
  const size_t joined = ResolveAxis(inference.attributes.GetInt("axis"), shape.size());
  std::vector<size_t> filled;  // The parts that cannot be empty along the axis.
  for (size_t input = 0; input < inference.inputs.size(); ++input) {
    const Dims& part = inference.shape(input);
    if (part.size() != shape.size()) RefuseParts(inference, 0, input, joined);
    if ((part[joined] - 1).IsNonNegative()) filled.push_back(input);
    shape[joined] = shape[joined] + part[joined];
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != joined) shape[axis] = CommonSize(inference, filled, joined, axis);
  }

  const auto is_known = [](const TensorInfo* part) { return part->values.has_value(); };
  if (joined != 0 || !std::ranges::all_of(inference.inputs, is_known)) return;
  Dims& values = inference.output().values.emplace();
  for (const TensorInfo* part : inference.inputs) {
    std::ranges::copy(part->values.value(), std::back_inserter(values));
  }
}

}  // namespace

PreparedKernel PrepareConcat(CopyMaker make_copy, const Problem& problem) {
  struct Part {
    CopyFunction copy;
    int64_t offset;
  };
  const Operand& output = problem.output();
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), output.layout.rank());
  std::vector<Part> parts;
  int64_t position = 0;
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    const Layout& input = problem.input(index).layout;
    parts.push_back(
        {make_copy(output.dtype, input, {input.shape, output.strides()}, problem.threads),
         position * output.strides()[axis]});
    position += input.shape[axis];
  }
  return {[parts, dtype = output.dtype](const Arguments& arguments) {
    for (size_t index = 0; index < parts.size(); ++index) {
      void* place = Advance(arguments.outputs[0], dtype, parts[index].offset);
      if (place != arguments.inputs[index]) parts[index].copy(arguments.inputs[index], place);
    }
  }};
}

void DefineConcat(Definitions& definitions) {
  definitions.push_back({
      .name = "concat",
      .summary =
          "Joins tensors along an axis. One that already is in its place in out is not copied.",
      .inputs = {{"tensors", Role::kData, Presence::kOneOrMore}},
      .attributes = {{"axis", 0}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = ConcatShape,
      .reference = std::bind_front(PrepareConcat, MakeCopy<StridedCopy>),
      .joins_inputs = true,
      .extends_first_input = true,
  });
}

}  // namespace infini::ops
