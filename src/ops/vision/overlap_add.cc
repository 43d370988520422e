// Summing overlapping windows into an image. After a matrix product, that is a transposed
// convolution.
#include <algorithm>

#include "base/arithmetic.h"
#include "infini/ops/schemas/vision.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

struct OverlapAxis {
  int64_t windows;
  int64_t window_stride;  // In the input, as is the next.
  int64_t tap_stride;
  int64_t taps;
  int64_t step;
  int64_t dilation;
  int64_t pad;
  int64_t size;
  int64_t pixels_after;  // In one step along this axis of the output.
};

template <typename Real>
class OverlapAdder {
 public:
  explicit OverlapAdder(const Problem& problem)
      : input_(problem.input(0).layout),
        pixels_(problem.output().layout.Axes(0, problem.output().layout.rank() - 1)),
        output_step_(problem.output().strides().back()),
        threads_(problem.threads) {
    const size_t rank = pixels_.rank() - 1;
    for (size_t axis = 0; axis < rank; ++axis) {
      axes_.push_back({.windows = input_.shape[1 + axis],
                       .window_stride = input_.strides[1 + axis],
                       .tap_stride = input_.strides[1 + rank + axis],
                       .taps = input_.shape[1 + rank + axis],
                       .step = problem.attributes.GetInts("strides")[axis],
                       .dilation = problem.attributes.GetInts("dilations")[axis],
                       .pad = problem.input(schema::OverlapAdd::kPads).values[axis],
                       .size = pixels_.shape[1 + axis],
                       .pixels_after = pixels_.Axes(2 + axis, pixels_.rank()).count()});
      // So that no position overflows in a run.
      CheckedAdd(CheckedMultiply(axes_.back().taps, axes_.back().dilation),
                 CheckedAdd(axes_.back().size,
                            CheckedMultiply(axes_.back().pad, axes_.back().pad < 0 ? -1 : 1)));
    }
  }

  void operator()(const Arguments& arguments) const {
    const int64_t channels = input_.shape.back();
    const int64_t per_image = axes_[0].size * axes_[0].pixels_after;
    ParallelRanges(threads_, pixels_.count(), 16 + channels, [&](int64_t pixel, int64_t end, int) {
      for (; pixel < end; ++pixel) {
        Real* sums = arguments.output<Real>() + pixels_.OffsetOf(pixel);
        for (int64_t channel = 0; channel < channels; ++channel) {
          sums[channel * output_step_] = 0;
        }
        AddTaps(0, pixel, arguments.input<Real>(0) + pixel / per_image * input_.strides[0], sums);
      }
    });
  }

 private:
  void AddTaps(size_t index, int64_t pixel, const Real* source, Real* sums) const {
    if (index == axes_.size()) {
      const int64_t step = input_.strides.back();
      for (int64_t channel = 0, count = input_.shape.back(); channel < count; ++channel) {
        sums[channel * output_step_] += source[channel * step];
      }
      return;
    }
    const OverlapAxis& axis = axes_[index];
    const int64_t position = pixel / axis.pixels_after % axis.size + axis.pad;
    if (position < 0) return;
    const int64_t reach = (axis.taps - 1) * axis.dilation;
    for (int64_t window = std::min(position / axis.step, axis.windows - 1); window >= 0; --window) {
      const int64_t distance = position - window * axis.step;
      if (distance > reach) return;
      if (axis.dilation > 1 && distance % axis.dilation != 0) continue;
      const int64_t tap = axis.dilation > 1 ? distance / axis.dilation : distance;
      AddTaps(index + 1, pixel, source + window * axis.window_stride + tap * axis.tap_stride, sums);
    }
  }

  Layout input_;
  Layout pixels_;
  int64_t output_step_;
  int threads_;
  std::vector<OverlapAxis> axes_;
};

void OverlapAddShape(Inference& inference) {
  const Ints& strides = inference.attributes.GetInts("strides");
  const Ints& dilations = inference.attributes.GetInts("dilations");
  const size_t rank = strides.size();
  if (rank == 0 || dilations.size() != rank || std::ranges::min(strides) < 1 ||
      std::ranges::min(dilations) < 1) {
    Fail("strides is {} and dilations is {}; both need one positive number per spatial axis",
         ListText(strides), ListText(dilations));
  }
  RequireRank(inference, 0, 2 * rank + 2, "[batch, windows..., taps..., channels]");
  RequireShapeBeside(inference, schema::OverlapAdd::kSizes, {std::ssize(strides)});
  RequireShapeBeside(inference, schema::OverlapAdd::kPads, {std::ssize(strides)});
  Dims& shape = inference.output().shape.emplace(
      inference.values(schema::OverlapAdd::kSizes).value_or(UnknownDims(rank)));
  shape.insert(shape.begin(), inference.shape(0).front());
  shape.push_back(inference.shape(0).back());
}

}  // namespace

void DefineOverlapAdd(Definitions& definitions) {
  definitions.push_back({
      .name = schema::OverlapAdd::kName,
      .summary = "Sums [batch, windows..., taps..., channels] into [batch, sizes..., channels]. A "
                 "tap lands at window * stride + tap * dilation - pad, if that is inside.",
      .inputs = schema::OverlapAdd::Inputs(),
      .attributes = {{"strides", Ints{}}, {"dilations", Ints{}}},
      .type_rule = UniformType(TypeClass::kReal),
      .shape_rule = OverlapAddShape,
      .reference =
          [](const Problem& problem) {
            return WithRealType(problem.output().dtype, [&]<typename Real>(Real) {
              return PreparedKernel{OverlapAdder<Real>(problem)};
            });
          },
      .is_internal = true,
  });
}

}  // namespace infini::ops
