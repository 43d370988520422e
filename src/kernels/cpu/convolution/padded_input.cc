#include "kernels/cpu/convolution/padded_input.h"

#include <algorithm>

#include "infini/ops/strides.h"

namespace infini::cpu {
namespace {

ops::Sizes PadsOf(const ops::Window& window, int64_t ops::WindowAxis::* side) {
  ops::Sizes pads;
  for (const ops::WindowAxis& axis : window.axes()) {
    pads.push_back(axis.*side);
  }
  return pads;
}

ops::Layout PaddedLayout(ops::Sizes shape, const ops::Sizes& before, const ops::Sizes& after) {
  for (size_t index = 0; index < before.size(); ++index) {
    shape[index + 2] += before[index] + after[index];
  }
  return ops::Layout::Dense(shape, ops::Access::kChannelsLast);
}

}  // namespace

ops::Layout PaddedLayout(ops::Sizes shape, const ops::Window& window) {
  return PaddedLayout(std::move(shape), PadsOf(window, &ops::WindowAxis::pad_begin),
                      PadsOf(window, &ops::WindowAxis::pad_end));
}

std::vector<Segment> WindowSegments(const ops::Layout& source, const ops::Window& window,
                                    int64_t channels) {
  ops::Layout taps;
  for (size_t index = 0; index < window.axes().size(); ++index) {
    taps.shape.push_back(window.axes()[index].kernel);
    taps.strides.push_back(window.axes()[index].dilation * source.strides[index + 2]);
  }
  return SegmentsOfTaps(taps, channels);
}

std::vector<Segment> SegmentsOfTaps(const ops::Layout& taps, int64_t channels) {
  std::vector<Segment> segments;
  for (int64_t tap = 0, count = taps.count(); tap < count; ++tap) {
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

PaddedInput::PaddedInput(const ops::Operand& input, const ops::Sizes& before,
                         const ops::Sizes& after, int threads)
    : dtype_(input.dtype),
      layout_(PaddedLayout(input.shape(), before, after)),
      copy_(dtype_, input.layout, {input.shape(), layout_.strides}, threads) {
  for (size_t index = 0; index < before.size(); ++index) {
    const int64_t stride = layout_.strides[index + 2];
    const auto add_border = [&](int64_t first, int64_t size) {
      if (size == 0) return;
      ops::Layout border = layout_;
      border.shape[index + 2] = size;
      borders_.push_back(
          {first * stride, {dtype_, ops::Layout{}.BroadcastTo(border.shape), border, 1}});
    };
    add_border(0, before[index]);
    add_border(before[index] + input.shape()[index + 2], after[index]);
    interior_offset_ += before[index] * stride;
  }
}

PaddedInput::PaddedInput(const ops::Operand& input, const ops::Window& window, int threads)
    : PaddedInput(input, PadsOf(window, &ops::WindowAxis::pad_begin),
                  PadsOf(window, &ops::WindowAxis::pad_end), threads) {}

void PaddedInput::Fill(const void* input, void* padded) const {
  constexpr uint64_t kZero = 0;
  for (const Border& border : borders_) {
    border.fill.Run(&kZero, ops::Advance(padded, dtype_, border.offset));
  }
  copy_.Run(input, ops::Advance(padded, dtype_, interior_offset_));
}

}  // namespace infini::cpu
