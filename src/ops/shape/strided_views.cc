// Views that reorder, repeat or select elements by changing strides.
#include <algorithm>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/schemas/shape.h"
#include "ops/builtin.h"
#include "ops/elementwise/copy.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

AxisOrder Permutation(const Attributes& attributes, size_t rank) {
  const Ints& given = attributes.GetInts("permutation");
  if (!given.empty() && given.size() != rank) {
    Fail("the permutation {} does not fit an input of rank {}", ListText(given), rank);
  }
  AxisFlags(given, rank);
  AxisOrder order;
  for (size_t axis = 0; axis < rank; ++axis) {
    order.push_back(given.empty() ? rank - 1 - axis : ResolveAxis(given[axis], rank));
  }
  return order;
}

Definition Transpose() {
  return {
      .name = "transpose",
      .summary = "Reorders the axes, or reverses them if there is no permutation.",
      .inputs = {{"input"}},
      .attributes = {{"permutation", Ints{}}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule =
          [](Inference& inference) {
            const Dims& input = inference.shape(0);
            Dims& shape = inference.output().shape.emplace();
            for (const size_t axis : Permutation(inference.attributes, input.size())) {
              shape.push_back(input[axis]);
            }
          },
      .view =
          [](const Problem& problem) {
            const Layout& input = problem.input(0).layout;
            return View{input.Permuted(Permutation(problem.attributes, input.rank())).strides};
          },
  };
}

void ExpandShape(Inference& inference) {
  const std::optional<size_t> rank = OperandLength(inference, schema::Expand::kShape);
  if (!rank) return;
  Dims target = inference.values(schema::Expand::kShape).value_or(UnknownDims(*rank));
  for (Dim& dim : target) {
    if (!dim.is_number() && !dim.IsNonNegative()) dim = Dim::Unknown();
  }
  inference.output().shape = TryBroadcast(inference.shape(0), target);
  if (!inference.output().shape) {
    Fail("input is {} and the target is {}; the shapes do not broadcast",
         ToString(inference.shape(0)), ToString(target));
  }
}

Definition Expand() {
  return {
      .name = schema::Expand::kName,
      .summary = "Broadcasts input with a shape.",
      .inputs = schema::Expand::Inputs(),
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = ExpandShape,
      .view =
          [](const Problem& problem) {
            return View{problem.input(0).layout.BroadcastTo(problem.output().shape()).strides};
          },
  };
}

struct SliceRange {
  int64_t first;
  int64_t count;
};

// As in ONNX: negative bounds count from the end, and bounds outside the axis are clamped.
SliceRange ResolveSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (step == 0) Fail("a step must not be 0");
  if (size == 0) return {0, 0};
  if (start < 0) start += size;
  if (end < 0) end += size;
  const bool forward = step > 0;
  start = std::clamp<int64_t>(start, 0, forward ? size : size - 1);
  end = std::clamp<int64_t>(end, forward ? 0 : -1, forward ? size : size - 1);
  if (forward ? start >= end : start <= end) return {0, 0};
  return {start, (end - start + (forward ? -1 : 1)) / step + 1};
}

Sizes FirstAxes(size_t count) {
  Sizes axes(count, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void SliceShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  Dims& shape = inference.output().shape.emplace(input);
  const std::optional<size_t> length = OperandLength(inference, schema::Slice::kStarts);
  const std::optional<Sizes> axes = inference.has_input(schema::Slice::kAxes)
                                        ? inference.numbers(schema::Slice::kAxes)
                                        : FirstAxes(length.value_or(0));
  if (!length || !axes) {
    shape = UnknownDims(input.size());
    return;
  }
  for (size_t other = 2; other < inference.inputs.size(); ++other) {
    if (inference.has_input(other) &&
        OperandLength(inference, other).value_or(*length) != *length) {
      Fail("starts has {} entries, but {} is {}", *length, inference.name(other),
           ToString(inference.shape(other)));
    }
  }
  AxisFlags(*axes, input.size());

  const std::optional<Sizes> starts = inference.numbers(schema::Slice::kStarts);
  const std::optional<Sizes> ends = inference.numbers(schema::Slice::kEnds);
  const std::optional<Sizes> steps = inference.has_input(schema::Slice::kSteps)
                                         ? inference.numbers(schema::Slice::kSteps)
                                         : Sizes(*length, 1);
  for (size_t i = 0; i < *length; ++i) {
    Dim& dim = shape[ResolveAxis((*axes)[i], input.size())];
    if (!starts || !ends || !steps) {
      dim = Dim::Unknown();
    } else if (dim.is_number()) {
      const SliceRange range = ResolveSlice(dim.number(), (*starts)[i], (*ends)[i], (*steps)[i]);
      dim = range.count;
      const std::optional<Dims>& values = inference.values(0);
      if (input.size() != 1 || !values) continue;
      Dims& selected = inference.output().values.emplace();
      for (int64_t k = 0; k < range.count; ++k) {
        selected.push_back((*values)[range.first + k * (*steps)[i]]);
      }
    } else {
      const bool is_whole = (*starts)[i] == 0 && (*steps)[i] == 1 &&
                            (*ends)[i] == std::numeric_limits<int64_t>::max();
      if (!is_whole) dim = Dim::Unknown();
    }
  }
}

View SliceView(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Sizes& starts = problem.input(schema::Slice::kStarts).values;
  const Sizes& ends = problem.input(schema::Slice::kEnds).values;
  const Sizes axes = problem.has_input(schema::Slice::kAxes)
                         ? problem.input(schema::Slice::kAxes).values
                         : FirstAxes(starts.size());
  View view{input.strides};
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = ResolveAxis(axes[i], input.rank());
    const int64_t step = problem.has_input(schema::Slice::kSteps)
                             ? problem.input(schema::Slice::kSteps).values[i]
                             : 1;
    const SliceRange range = ResolveSlice(input.shape[axis], starts[i], ends[i], step);
    view.offset += range.first * input.strides[axis];
    if (range.count > 1) view.strides[axis] *= step;
  }
  return view;
}

Definition Slice() {
  return {
      .name = schema::Slice::kName,
      .summary = "input[start:end:step] along each of the axes.",
      .inputs = schema::Slice::Inputs(),
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = SliceShape,
      .view = SliceView,
  };
}

// Without sizes the parts are equal, except that with "uneven" the last may be smaller.
SliceRange ResolvePart(const Attributes& attributes, int64_t size, const Sizes* sizes) {
  const int64_t part = attributes.GetInt("part");
  const int64_t parts = attributes.GetInt("parts");
  if (part < 0 || part >= parts) Fail("there is no part {} among {}", part, parts);
  if (sizes == nullptr) {
    if (size % parts != 0 && !attributes.GetBool("uneven")) {
      Fail("an axis of {} does not split into {} equal parts", size, parts);
    }
    const int64_t each = size / parts + (size % parts != 0 ? 1 : 0);
    const int64_t first = std::min(part * each, size);
    return {first, std::min(each, size - first)};
  }
  if (std::ssize(*sizes) != parts || *std::ranges::min_element(*sizes) < 0 ||
      std::accumulate(sizes->begin(), sizes->end(), int64_t{0}, CheckedAdd) != size) {
    Fail("the sizes {} do not split an axis of {} into {} parts", ListText(*sizes), size, parts);
  }
  return {std::accumulate(sizes->begin(), sizes->begin() + part, int64_t{0}), (*sizes)[part]};
}

void SplitPartShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  Dim& dim = shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
  const std::optional<Sizes> sizes = inference.has_input(schema::SplitPart::kSizes)
                                         ? inference.numbers(schema::SplitPart::kSizes)
                                         : std::nullopt;
  if (dim.is_number() && (sizes || !inference.has_input(schema::SplitPart::kSizes))) {
    dim = ResolvePart(inference.attributes, dim.number(), sizes ? &*sizes : nullptr).count;
    return;
  }
  const auto part = static_cast<size_t>(inference.attributes.GetInt("part"));
  dim = sizes && part < sizes->size() ? Dim((*sizes)[part]) : Dim::Unknown();
}

Definition SplitPart() {
  return {
      .name = schema::SplitPart::kName,
      .summary = "One of the parts that an axis splits into, equally or by sizes.",
      .inputs = schema::SplitPart::Inputs(),
      .attributes = {{"axis", 0}, {"part", 0}, {"parts", 1}, {"uneven", false}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = SplitPartShape,
      .view =
          [](const Problem& problem) {
            const Layout& input = problem.input(0).layout;
            const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), input.rank());
            const Sizes* sizes = problem.has_input(schema::SplitPart::kSizes)
                                     ? &problem.input(schema::SplitPart::kSizes).values
                                     : nullptr;
            const SliceRange range = ResolvePart(problem.attributes, input.shape[axis], sizes);
            return View{input.strides, range.first * input.strides[axis]};
          },
      .is_internal = true,
  };
}

void FramesShape(Inference& inference) {
  Dims& shape = inference.output().shape.emplace(inference.shape(0));
  Dim& size = shape[ResolveAxis(inference.attributes.GetInt("axis"), shape.size())];
  const Dim length = SizeOperand(inference, schema::Frames::kLength, 1);
  const Dim step = SizeOperand(inference, schema::Frames::kStep, 1);
  if (IsKnownToExceed(length, size)) {
    Fail("a frame has {} elements, but the axis has only {}", length.number(), size.number());
  }
  size = step.is_number() ? (size - length).FloorDivide(step.number()) + 1 : Dim::Unknown();
  shape.push_back(length);
}

View FramesView(const Problem& problem) {
  View view{problem.input(0).strides()};
  const size_t axis = ResolveAxis(problem.attributes.GetInt("axis"), view.strides.size());
  view.strides.push_back(problem.input(0).strides()[axis]);
  if (problem.output().shape()[axis] > 1)
    view.strides[axis] *= problem.input(schema::Frames::kStep).values[0];
  return view;
}

Definition Frames() {
  return {
      .name = schema::Frames::kName,
      .summary = "Frames of a length, a step apart along an axis. They fill a new last axis.",
      .inputs = schema::Frames::Inputs(),
      .attributes = {{"axis", -1}},
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = FramesShape,
      .view = FramesView,
      .is_internal = true,
  };
}

}  // namespace

void DefineStridedViews(Definitions& definitions) {
  for (const auto define : {Transpose, Expand, Slice, SplitPart, Frames}) {
    definitions.push_back(WithViewReference(define()));
  }
}

}  // namespace infini::ops
