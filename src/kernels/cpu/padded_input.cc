#include "kernels/cpu/padded_input.h"

namespace infini::cpu {
namespace {

ops::Layout PaddedLayout(ops::Sizes shape, const ops::Window& window) {
  for (size_t index = 0; index < window.axes().size(); ++index) {
    shape[index + 2] += window.axes()[index].pad_begin + window.axes()[index].pad_end;
  }
  return ops::Layout::Dense(shape, ops::Access::kChannelsLast);
}

}  // namespace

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
