#include "kernels/cpu/quantized/input.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/convolution/padded_input.h"
#include "kernels/cpu/quantized/weights.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

constexpr int64_t kStageAlignment = 64;

// The axis keeps the channels of one group, and a last axis counts the groups.
ops::Layout ByGroup(ops::Layout layout, size_t axis, int64_t groups, int64_t group_pitch) {
  layout.shape[axis] /= groups;
  layout.shape.push_back(groups);
  layout.strides.push_back(group_pitch * layout.strides[axis]);
  return layout;
}

bool HasRowsOfWords(const ops::Layout& layout, size_t channel_axis) {
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    const int64_t stride = layout.strides[axis];
    if (axis == channel_axis ? stride != 1 : layout.shape[axis] > 1 && stride % kWordBytes != 0)
      return false;
  }
  return true;
}

}  // namespace

IntegerInput::IntegerInput(const ops::Operand& input, const std::optional<ops::Window>& window,
                           int64_t groups, Factors factors, int threads)
    : is_signed_(factors == Factors::kInt8),
      flip_((input.dtype == rt::DataType::kInt8) != is_signed_ ? 128 : 0),
      value_bytes_(kWordBytes / ValuesPerWord(factors)),
      threads_(threads) {
  const size_t channel_axis = window ? 1 : input.layout.rank() - 1;
  const int64_t channels = input.shape()[channel_axis] / groups;
  const int64_t padded_channels = PaddedChannels(channels);
  ops::Sizes shape = input.shape();
  shape[channel_axis] = padded_channels * groups;
  ops::Layout source = window ? PaddedLayout(shape, *window) : ops::Layout::Dense(shape);
  count_ = source.count();
  // Only a dense input can be recoded as one run.
  const bool is_usable =
      source.shape == input.shape() &&
      (IsRecoded() ? source == input.layout : HasRowsOfWords(input.layout, channel_axis));
  if (is_usable) {
    source = input.layout;
  } else {
    has_padding_ = source.shape != input.shape();
    copy_.emplace(input.dtype, ByGroup(input.layout, channel_axis, groups, channels),
                  ByGroup({input.shape(), source.strides}, channel_axis, groups, padded_channels),
                  threads);
  }
  for (size_t axis = 0; window && axis < window->axes().size(); ++axis) {
    interior_offset_ += window->axes()[axis].pad_begin * source.strides[axis + 2];
  }

  const int64_t per_word = ValuesPerWord(factors);
  group_step_ = padded_channels / per_word;
  rows_ = window ? WindowStarts(source, *window) : source.WithoutAxis(channel_axis);
  segments_ = window ? WindowSegments(source, *window, padded_channels)
                     : std::vector<Segment>{{0, padded_channels}};
  for (int64_t& stride : rows_.strides) {
    stride /= per_word;
  }
  for (Segment& segment : segments_) {
    segment = {segment.offset / per_word, segment.depth / per_word};
  }
}

size_t IntegerInput::workspace_bytes() const {
  return static_cast<size_t>(CheckedMultiply(RoundUp(count_, kStageAlignment),
                                             (copy_ ? 1 : 0) + (IsRecoded() ? value_bytes_ : 0)));
}

const uint8_t* IntegerInput::Stage(const uint8_t* input, uint8_t zero, uint8_t* workspace) const {
  if (count_ == 0) return input;
  if (copy_) {
    if (has_padding_) std::memset(workspace, zero, count_);
    copy_->Run(input, workspace + interior_offset_);
    input = std::exchange(workspace, workspace + RoundUp(count_, kStageAlignment));
  }
  if (!IsRecoded()) return input;
  ops::ParallelRanges(
      threads_, CeilDivide(count_, kStageAlignment), 4, [&](int64_t first, int64_t last, int) {
        const int64_t begin = first * kStageAlignment;
        const int64_t count = std::min(last * kStageAlignment, count_) - begin;
        if (value_bytes_ == 1)
          return Simd().integers->flip_bytes(input + begin, flip_, workspace + begin, count);
        Simd().integers->widen_bytes(input + begin, flip_,
                                     reinterpret_cast<uint16_t*>(workspace) + begin, count);
      });
  return workspace;
}

}  // namespace infini::cpu
