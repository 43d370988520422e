#include "kernels/cpu/quantized/operands.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/convolution/padded_input.h"

namespace infini::cpu {
namespace {

constexpr int64_t kBytesPerWord = 4;
constexpr int64_t kStageAlignment = 64;

int64_t PaddedChannels(int64_t channels) { return RoundUp(channels, kBytesPerWord); }

template <typename Value>
void Recode(const uint8_t* __restrict source, uint8_t flip, Value* __restrict target,
            int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    target[index] = static_cast<Value>(source[index] ^ flip);
  }
}

}  // namespace

IntegerWeights::IntegerWeights(ops::Layout weight, int64_t value_bytes)
    : weight_(std::move(weight)),
      value_bytes_(value_bytes),
      padded_filters_(RoundUp(weight_.shape[0], Simd().gemm->lanes)),
      words_(ops::SpatialAxes(weight_).count() * PaddedChannels(weight_.shape[1]) * value_bytes /
             kBytesPerWord) {}

size_t IntegerWeights::bytes() const {
  return ops::ByteSize(CheckedMultiply(words_ + 1, padded_filters_), rt::DataType::kInt32);
}

void IntegerWeights::Pack(const int8_t* weight, int32_t* packed) const {
  std::memset(packed, 0, bytes());
  value_bytes_ == 1 ? PackAs<int8_t>(weight, packed) : PackAs<int16_t>(weight, packed);
}

template <typename Value>
void IntegerWeights::PackAs(const int8_t* weight, int32_t* packed) const {
  constexpr int64_t kPerWord = kBytesPerWord / sizeof(Value);
  const ops::Layout taps = ops::SpatialAxes(weight_);
  const int64_t channels = weight_.shape[1];
  const int64_t filter_step = weight_.strides[0];
  for (int64_t first = 0; first < weight_.shape[0]; first += Simd().gemm->panel_width) {
    const int64_t filters = std::min(Simd().gemm->panel_width, weight_.shape[0] - first);
    const int64_t width = RoundUp(filters, Simd().gemm->lanes);
    auto* const panel = reinterpret_cast<Value*>(packed + padded_filters_ + first * words_);
    for (int64_t tap = 0; tap < taps.count(); ++tap) {
      const int8_t* source = weight + first * filter_step + taps.OffsetOf(tap);
      for (int64_t channel = 0; channel < channels; ++channel, source += weight_.strides[1]) {
        const int64_t depth = tap * PaddedChannels(channels) + channel;
        Value* target = panel + depth / kPerWord * kPerWord * width + depth % kPerWord;
        for (int64_t filter = 0; filter < filters; ++filter) {
          const Value value = source[filter * filter_step];  // NOLINT(bugprone-signed-char-misuse)
          std::memcpy(target + filter * kPerWord, &value, sizeof(value));
          packed[first + filter] = static_cast<int32_t>(int64_t{packed[first + filter]} + value);
        }
      }
    }
  }
}

IntegerInput::IntegerInput(const ops::Operand& input, const std::optional<ops::Window>& window,
                           int64_t value_bytes, int threads)
    : is_signed_(value_bytes == 1 && Simd().integer_gemm->has_signed_bytes),
      flip_((input.dtype == rt::DataType::kInt8) != is_signed_ ? 128 : 0),
      value_bytes_(value_bytes),
      threads_(threads) {
  const size_t channel_axis = window ? 1 : input.layout.rank() - 1;
  ops::Sizes shape = input.shape();
  const int64_t channels = shape[channel_axis] = PaddedChannels(shape[channel_axis]);
  ops::Layout source = window ? PaddedLayout(shape, *window) : ops::Layout::Dense(shape);
  count_ = source.count();
  // Only a dense input can be recoded as one run.
  const bool is_usable =
      source.shape == input.shape() &&
      (IsRecoded() ? source == input.layout : input.strides()[channel_axis] == 1);
  if (is_usable) {
    source = input.layout;
  } else {
    has_padding_ = source.shape != input.shape();
    copy_.emplace(input.dtype, input.layout, ops::Layout{input.shape(), source.strides}, threads);
  }
  for (size_t axis = 0; window && axis < window->axes().size(); ++axis) {
    interior_offset_ += window->axes()[axis].pad_begin * source.strides[axis + 2];
  }

  rows_ = window ? WindowStarts(source, *window) : source.WithoutAxis(channel_axis);
  segments_ =
      window ? WindowSegments(source, *window, channels) : std::vector<Segment>{{0, channels}};
  for (int64_t& stride : rows_.strides) {
    stride *= value_bytes;
  }
  for (Segment& segment : segments_) {
    segment = {segment.offset * value_bytes, segment.depth * value_bytes / kBytesPerWord};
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
        if (value_bytes_ == 1) return Recode(input + begin, flip_, workspace + begin, count);
        Recode(input + begin, flip_, reinterpret_cast<uint16_t*>(workspace) + begin, count);
      });
  return workspace;
}

}  // namespace infini::cpu
