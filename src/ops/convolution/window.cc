#include "ops/convolution/window.h"

#include "ops/rules.h"

namespace infini::ops {
namespace {

// Positions along an axis are kept in a Sizes, which must not allocate during a run.
constexpr size_t kMaxSpatialAxes = 8;
// Keeps every product of two settings far from overflow.
constexpr int64_t kMaxSetting = (int64_t{1} << 31) - 1;

Ints Setting(const Attributes& attributes, const char* name, size_t length, int64_t lowest) {
  Ints values = attributes.GetInts(name);
  if (values.empty()) values.assign(length, lowest);
  const auto in_range = [&](int64_t value) { return value >= lowest && value <= kMaxSetting; };
  if (values.size() != length || !std::ranges::all_of(values, in_range)) {
    Fail("{} must be {} integers from {} to {}, but is {}", name, length, lowest, kMaxSetting,
         ListText(values));
  }
  return values;
}

struct Settings {
  Ints strides;
  Ints dilations;
  Ints pads;
  std::string auto_pad;

  Settings(const Attributes& attributes, size_t rank)
      : strides(Setting(attributes, "strides", rank, 1)),
        dilations(Setting(attributes, "dilations", rank, 1)),
        pads(Setting(attributes, "pads", 2 * rank, 0)),
        auto_pad(attributes.GetString("auto_pad")) {
    if (!auto_pad.empty() && auto_pad != "same_upper" && auto_pad != "same_lower") {
      Fail(R"(auto_pad must be "", "same_upper" or "same_lower", but is "{}")", auto_pad);
    }
  }
};

// Along one axis. `margin` is its padding less the window's extent. Negative if far too small.
Dim WindowCount(const Dim& size, const Dim& margin, int64_t pad_begin, int64_t stride,
                Overhang overhang) {
  const Dim slack = size + margin;
  if (overhang == Overhang::kLastWindow) {
    if (!slack.is_number()) return Dim::Unknown();
    const int64_t last = (slack + (stride - 1)).FloorDivide(stride).number();
    // A window may not start in the end padding.
    return last >= 0 && last * stride >= size.number() + pad_begin ? last : last + 1;
  }
  const bool may_overhang =
      overhang == Overhang::kOnlyWindow && stride > 1 && size != 0 && IsKnownToExceed(-1, margin);
  if (!may_overhang) return slack.FloorDivide(stride) + 1;
  // Rounded toward zero, as ONNX's shape inference and ONNX Runtime do.
  return slack.is_number() ? Dim(slack.number() / stride + 1) : Dim::Unknown();
}

}  // namespace

Attributes WithWindow(Attributes attributes) {
  for (const char* name : {"strides", "dilations", "pads"}) {
    attributes.Set({name, Ints{}});
  }
  attributes.Set({"auto_pad", ""});
  return attributes;
}

Dims WindowOutputSizes(const Attributes& attributes, const Dims& input, const Dims& kernel,
                       Overhang overhang) {
  const size_t rank = kernel.size();
  if (rank == 0 || rank > kMaxSpatialAxes || input.size() != rank + 2) {
    Fail("input is {} and the window is {}; the window needs 1 to {} axes, and the input 2 more",
         ToString(input), ToString(kernel), kMaxSpatialAxes);
  }
  const Settings settings(attributes, rank);
  Dims sizes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim& size = input[axis + 2];
    const int64_t stride = settings.strides[axis];
    if (kernel[axis].is_number() && kernel[axis].number() < 1) {
      Fail("the window {} must not be empty", ToString(kernel));
    }
    const Dim extent = (kernel[axis] - 1) * settings.dilations[axis] + 1;
    if (!settings.auto_pad.empty()) {
      sizes.push_back((size + (stride - 1)).FloorDivide(stride));
      continue;
    }
    const Dim margin = Dim(settings.pads[axis] + settings.pads[rank + axis]) - extent;
    const Dim count = WindowCount(size, margin, settings.pads[axis], stride, overhang);
    if (IsKnownToExceed(overhang == Overhang::kNone ? 1 : 0, count)) {
      Fail("input is {}, which with pads {} is smaller than the window {}", ToString(input),
           ListText(settings.pads), ToString(kernel));
    }
    sizes.push_back(count);
  }
  return sizes;
}

Window::Window(const Problem& problem, const Sizes& kernel)
    : input_strides_(SpatialAxes(problem.input(0).layout).strides) {
  const size_t rank = kernel.size();
  const Settings settings(problem.attributes, rank);
  for (size_t index = 0; index < rank; ++index) {
    WindowAxis axis{.input = problem.input(0).shape()[index + 2],
                    .output = problem.output().shape()[index + 2],
                    .kernel = kernel[index],
                    .stride = settings.strides[index],
                    .dilation = settings.dilations[index],
                    .pad_begin = settings.pads[index],
                    .pad_end = settings.pads[rank + index]};
    if (!settings.auto_pad.empty()) {
      const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
      const int64_t total = std::max<int64_t>(reach - axis.input, 0);
      axis.pad_begin = settings.auto_pad == "same_upper" ? total / 2 : total - total / 2;
      axis.pad_end = total - axis.pad_begin;
    }
    axes_.push_back(axis);
    tap_count_ = CheckedMultiply(tap_count_, axis.kernel);
    pixel_count_ *= axis.output;
  }
}

int64_t Window::PaddedTapCount(int64_t pixel) const {
  const Sizes position = PositionOf(pixel);
  int64_t count = 1;
  for (size_t index = 0; index < axes_.size(); ++index) {
    const WindowAxis& axis = axes_[index];
    const WindowAxis::Taps taps =
        axis.TapsWithin(position[index], -axis.pad_begin, axis.input + axis.pad_end);
    count *= taps.end - taps.begin;
  }
  return count;
}

Sizes Window::PositionOf(int64_t pixel) const {
  Sizes position(axes_.size(), 0);
  for (size_t index = axes_.size() - 1; index > 0; --index) {
    position[index] = pixel % axes_[index].output;
    pixel /= axes_[index].output;
  }
  position[0] = pixel;
  return position;
}

}  // namespace infini::ops
