// Extending a tensor at the ends of its axes.
#include "infini/ops/schemas/shape.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/builtin.h"
#include "ops/host/copy.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using PadMode = PadGeometry::Mode;

PadMode PadModeOf(const Attributes& attributes) {
  return static_cast<PadMode>(
      ChoiceOf(attributes, "mode", {"constant", "edge", "reflect", "wrap"}));
}

// What to add before and after each axis of the input.
std::vector<std::pair<Dim, Dim>> PadsByAxis(const Dims& pads, const Sizes* axes, size_t rank) {
  const size_t count = axes != nullptr ? axes->size() : rank;
  if (pads.size() != 2 * count) {
    Fail("pads needs two entries for each of {} axes, but is {}", count, ToString(pads));
  }
  if (axes != nullptr) AxisFlags(*axes, rank);
  std::vector<std::pair<Dim, Dim>> by_axis(rank);
  for (size_t i = 0; i < count; ++i) {
    by_axis[axes != nullptr ? ResolveAxis((*axes)[i], rank) : i] = {pads[i], pads[count + i]};
  }
  return by_axis;
}

void PadShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  Dims& shape = inference.output().shape.emplace(UnknownDims(input.size()));
  if (Product(inference.shape(schema::Pad::kValue), 0, inference.shape(schema::Pad::kValue).size())
          .Differs(1)) {
    Fail("value must be one element, but is {}", ToString(inference.shape(schema::Pad::kValue)));
  }
  const std::optional<Dims>& pads = inference.values(schema::Pad::kPads);
  const std::optional<Sizes> axes = inference.has_input(schema::Pad::kAxes)
                                        ? inference.numbers(schema::Pad::kAxes)
                                        : std::nullopt;
  if (!pads || (inference.has_input(schema::Pad::kAxes) && !axes)) return;
  const auto by_axis = PadsByAxis(*pads, axes ? &*axes : nullptr, input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    shape[axis] = input[axis] + by_axis[axis].first + by_axis[axis].second;
  }
}

// Copies the input's kept part, and then grows the filled box axis by axis.
class Padder {
 public:
  Padder(CopyMaker make_copy, const Problem& problem)
      : make_copy_(make_copy),
        dtype_(problem.output().dtype),
        threads_(problem.threads),
        mode_(PadModeOf(problem.attributes)),
        box_(problem.output().layout) {
    const PadGeometry geometry(problem);
    const Sizes& before = geometry.before;
    box_.shape = geometry.kept.shape;
    if (box_.count() == 0) {
      AddMove(Source::kValue, Sizes(box_.rank(), 0), 0, problem.output().layout, 0);
      return;
    }
    origin_ = std::inner_product(before.begin(), before.end(), box_.strides.begin(), int64_t{0});
    AddMove(Source::kInput, geometry.kept.strides, geometry.first_kept, box_, origin_);
    for (size_t axis = 0; axis < box_.rank(); ++axis) {
      const int64_t size = box_.shape[axis];
      Extend(axis, 0, -1, before[axis]);
      Extend(axis, size - 1, 1, problem.output().shape()[axis] - before[axis] - size);
      box_.shape[axis] = problem.output().shape()[axis];
      origin_ -= before[axis] * box_.strides[axis];
    }
  }

  void operator()(const Arguments& arguments) const {
    for (const Move& move : moves_) {
      const void* source = move.source == Source::kOutput
                               ? arguments.outputs[0]
                               : arguments.inputs[move.source == Source::kInput ? 0 : 2];
      move.copy(Advance(source, dtype_, move.from), Advance(arguments.outputs[0], dtype_, move.to));
    }
  }

 private:
  enum class Source { kInput, kValue, kOutput };
  struct Move {
    Source source;
    CopyFunction copy;
    int64_t from;
    int64_t to;
  };

  void AddMove(Source source, const Sizes& strides, int64_t from, const Layout& target,
               int64_t to) {
    moves_.push_back(
        {source, make_copy_(dtype_, {target.shape, strides}, target, threads_), from, to});
  }

  // Fills `count` positions beyond the box's `edge`, going in `direction`.
  void Extend(size_t axis, int64_t edge, int64_t direction, int64_t count) {
    const int64_t size = box_.shape[axis];
    const int64_t outward = direction * box_.strides[axis];
    const int64_t at_edge = origin_ + edge * box_.strides[axis];
    // Positions count outward from the edge.
    const auto fill = [&](int64_t to, int64_t length, int64_t from, int64_t step) {
      Layout target = box_;
      target.shape[axis] = length;
      target.strides[axis] = outward;
      if (mode_ == PadMode::kConstant) {
        return AddMove(Source::kValue, Sizes(box_.rank(), 0), 0, target, at_edge + to * outward);
      }
      Sizes strides = box_.strides;
      strides[axis] = step * outward;
      AddMove(Source::kOutput, strides, at_edge + from * outward, target, at_edge + to * outward);
    };
    if (count == 0) return;
    if (mode_ == PadMode::kConstant || mode_ == PadMode::kEdge || size == 1) {
      return fill(1, count, 0, 0);
    }
    int64_t done = mode_ == PadMode::kReflect ? std::min(count, size - 1) : 0;
    if (done > 0) fill(1, done, -1, -1);
    // From here on the pattern repeats, so each copy can double what is there.
    const int64_t period = mode_ == PadMode::kReflect ? 2 * size - 2 : size;
    while (done < count) {
      const int64_t shift = (size + done) / period * period;
      const int64_t length = std::min(shift, count - done);
      fill(done + 1, length, done + 1 - shift, 1);
      done += length;
    }
  }

  CopyMaker make_copy_;
  DataType dtype_;
  int threads_;
  PadMode mode_;
  Layout box_;  // The part of the output that is filled so far, and where it starts.
  int64_t origin_ = 0;
  std::vector<Move> moves_;
};

void TileShape(Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims repeats = inference.values(schema::Tile::kRepeats).value_or(UnknownDims(input.size()));
  const auto is_negative = [](const Dim& count) { return IsKnownToExceed(0, count); };
  if (repeats.size() != input.size() || std::ranges::any_of(repeats, is_negative)) {
    Fail("input is {}, so repeats needs {} counts of 0 or more, but is {}", ToString(input),
         input.size(), ToString(repeats));
  }
  Dims& shape = inference.output().shape.emplace();
  std::ranges::transform(input, repeats, std::back_inserter(shape), std::multiplies{});
}

}  // namespace

PreparedKernel PrepareTile(CopyMaker make_copy, const Problem& problem) {
  const TileLayouts layouts(problem);
  const CopyFunction copy =
      make_copy(problem.output().dtype, layouts.source, layouts.target, problem.threads);
  return {[copy](const Arguments& arguments) { copy(arguments.inputs[0], arguments.outputs[0]); }};
}

PreparedKernel PreparePad(CopyMaker make_copy, const Problem& problem) {
  return {Padder(make_copy, problem)};
}

PadGeometry::PadGeometry(const Problem& problem)
    : mode(PadModeOf(problem.attributes)), kept(problem.input(0).layout) {
  const auto pads = PadsByAxis(
      ToDims(problem.input(schema::Pad::kPads).values),
      problem.has_input(schema::Pad::kAxes) ? &problem.input(schema::Pad::kAxes).values : nullptr,
      kept.rank());
  for (size_t axis = 0; axis < kept.rank(); ++axis) {
    const int64_t size = kept.shape[axis];
    const int64_t begin = pads[axis].first.number();
    const int64_t cut = -std::clamp<int64_t>(begin, -size, 0);
    const int64_t cut_at_end = -std::clamp<int64_t>(pads[axis].second.number(), cut - size, 0);
    kept.shape[axis] = size - cut - cut_at_end;
    before.push_back(std::clamp<int64_t>(begin, 0, problem.output().shape()[axis]));
    first_kept += cut * kept.strides[axis];
  }
  if (kept.count() == 0 && mode != Mode::kConstant) {
    Fail("only a constant can pad an axis with no elements");
  }
}

TileLayouts::TileLayouts(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const auto add_axis = [&](int64_t size, int64_t source_stride, int64_t target_stride) {
    if (size == 1) return;
    source.shape.push_back(size);
    source.strides.push_back(source_stride);
    target.strides.push_back(target_stride);
  };
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t stride = problem.output().strides()[axis];
    add_axis(problem.input(schema::Tile::kRepeats).values[axis], 0, stride * input.shape[axis]);
    add_axis(input.shape[axis], input.strides[axis], stride);
  }
  target.shape = source.shape;
}

void DefinePadAndTile(Definitions& definitions) {
  definitions.push_back({
      .name = schema::Pad::kName,
      .summary = "Adds elements before and after the axes. pads lists all beginnings, then all "
                 "ends, and negative ones remove elements first.",
      .inputs = schema::Pad::Inputs(),
      .attributes = {{"mode", "constant"}},
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kAny)(inference);
            PadModeOf(inference.attributes);
          },
      .shape_rule = PadShape,
      .reference = std::bind_front(PreparePad, MakeCopy<StridedCopy>),
      .is_internal = true,
      .moves_elements = true,
  });
  definitions.push_back({
      .name = schema::Tile::kName,
      .summary = "Repeats the input along each axis.",
      .inputs = schema::Tile::Inputs(),
      .type_rule = UniformType(TypeClass::kAny),
      .shape_rule = TileShape,
      .reference = std::bind_front(PrepareTile, MakeCopy<StridedCopy>),
      .is_internal = true,
      .moves_elements = true,
  });
}

}  // namespace infini::ops
