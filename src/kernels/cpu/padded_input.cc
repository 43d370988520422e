#include "kernels/cpu/padded_input.h"

#include <algorithm>

namespace infini::cpu {

ops::Layout PaddedLayout(ops::Sizes shape, const ops::Window& window) {
  for (size_t index = 0; index < window.axes().size(); ++index) {
    shape[index + 2] += window.axes()[index].pad_begin + window.axes()[index].pad_end;
  }
  return ops::Layout::Dense(shape, ops::Access::kChannelsLast);
}

std::vector<Segment> WindowSegments(const ops::Layout& source, const ops::Window& window,
                                    int64_t channels) {
  ops::Layout taps;
  for (size_t index = 0; index < window.axes().size(); ++index) {
    taps.shape.push_back(window.axes()[index].kernel);
    taps.strides.push_back(window.axes()[index].dilation * source.strides[index + 2]);
  }
  std::vector<Segment> segments;
  for (int64_t tap = 0; tap < window.tap_count(); ++tap) {
    const int64_t offset = taps.OffsetOf(tap);
    if (!segments.empty() && segments.back().offset + segments.back().depth == offset) {
      segments.back().depth += channels;
    } else {
      segments.push_back({offset, channels});
    }
  }
  return segments;
}

ops::Layout WindowStarts(const ops::Layout& source, const ops::Window& window) {
  ops::Layout starts = source.WithoutAxis(1);
  for (size_t index = 0; index < window.axes().size(); ++index) {
    starts.shape[index + 1] = window.axes()[index].output;
    starts.strides[index + 1] *= window.axes()[index].stride;
  }
  return starts;
}

bool CanReadInPlace(const ops::Layout& input, const ops::Window& window) {
  const auto is_padded = [](const ops::WindowAxis& axis) {
    return axis.pad_begin + axis.pad_end > 0;
  };
  return (input.shape[1] == 1 || input.strides[1] == 1) &&
         std::ranges::none_of(window.axes(), is_padded);
}

PaddedInput::PaddedInput(const ops::Layout& input, const ops::Window& window, int threads)
    : layout_(PaddedLayout(input.shape, window)),
      copy_(rt::DataType::kFloat32, input, {input.shape, layout_.strides}, threads) {
  for (size_t index = 0; index < window.axes().size(); ++index) {
    const ops::WindowAxis& axis = window.axes()[index];
    const int64_t stride = layout_.strides[index + 2];
    const auto add_border = [&](int64_t first, int64_t size) {
      ops::Layout border = layout_;
      border.shape[index + 2] = size;
      const ops::Layout zeros = ops::Layout{}.BroadcastTo(border.shape);
      borders_.push_back({first * stride, {rt::DataType::kFloat32, zeros, border, 1}});
    };
    add_border(0, axis.pad_begin);
    add_border(axis.pad_begin + axis.input, axis.pad_end);
    interior_offset_ += axis.pad_begin * stride;
  }
}

void PaddedInput::Fill(const float* input, float* padded) const {
  constexpr float kZero = 0;
  for (const Border& border : borders_) {
    border.fill.Run(&kZero, padded + border.offset);
  }
  copy_.Run(input, padded + interior_offset_);
}

}  // namespace infini::cpu
