#include "kernels/cpu/quantized/weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "ops/convolution/window.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

// Gives a word with the second weight of each pair whose two products with 255 could leave int16,
// and takes those out of `word`.
int32_t TakeSaturating(int32_t& word) {
  std::array<int8_t, kWordBytes> kept;
  std::array<int8_t, kWordBytes> taken{};
  std::memcpy(kept.data(), &word, sizeof(word));
  for (const size_t second : {1, 3}) {
    if (std::abs(kept[second - 1] + kept[second]) > 128) std::swap(kept[second], taken[second]);
  }
  word = std::bit_cast<int32_t>(kept);
  return std::bit_cast<int32_t>(taken);
}

// The same for a word that is summed with the one before it. Neither has a pair that saturates
// alone, so whole pairs are taken.
int32_t TakeSaturatingAfter(int32_t before, int32_t& word) {
  const auto others = std::bit_cast<std::array<int8_t, kWordBytes>>(before);
  auto kept = std::bit_cast<std::array<int8_t, kWordBytes>>(word);
  std::array<int8_t, kWordBytes> taken{};
  for (const size_t pair : {0, 2}) {
    int positive = 0;
    int negative = 0;
    for (const int8_t weight : {others[pair], others[pair + 1], kept[pair], kept[pair + 1]}) {
      (weight > 0 ? positive : negative) += std::abs(weight);
    }
    if (std::max(positive, negative) > 128)
      std::swap_ranges(&kept[pair], &kept[pair] + 2, &taken[pair]);
  }
  word = std::bit_cast<int32_t>(kept);
  return std::bit_cast<int32_t>(taken);
}

// With the channels last, and padded.
ops::Layout AsRows(ops::Sizes shape, bool is_conv) {
  int64_t& channels = is_conv ? shape[1] : shape.back();
  channels = PaddedChannels(channels);
  return ops::Layout::Dense(shape, is_conv ? ops::Access::kChannelsLast : ops::Access::kDense);
}

}  // namespace

int64_t PaddedChannels(int64_t channels) { return RoundUp(channels, kWordBytes); }

IntegerWeights::IntegerWeights(const ops::Layout& weight, bool is_conv, int64_t groups,
                               const GemmTile& tile, int threads)
    : to_rows_(rt::DataType::kInt8, weight, {weight.shape, AsRows(weight.shape, is_conv).strides},
               threads),
      threads_(threads),
      groups_(is_conv ? groups : weight.Axes(0, weight.rank() - 2).count()),
      group_filters_(is_conv ? weight.shape[0] / groups : weight.shape[weight.rank() - 2]),
      per_word_(ValuesPerWord(tile.factors)),
      saturating_words_(tile.saturating_words),
      header_rows_(HeaderRows(tile)) {
  row_bytes_ = is_conv ? ops::SpatialAxes(weight).count() * PaddedChannels(weight.shape[1])
                       : PaddedChannels(weight.shape.back());
  depth_ = row_bytes_ / per_word_;
}

size_t IntegerWeights::scratch_bytes() const {
  const int64_t bytes_per_value = per_word_ == kWordBytes ? 1 : 3;
  return CheckedMultiply(CheckedMultiply(row_bytes_, groups_ * group_filters_), bytes_per_value);
}

int64_t IntegerWeights::group_words() const {
  return PackedFloats(header_rows_ + depth_, group_filters_);
}

int64_t IntegerWeights::words() const { return CheckedMultiply(group_words(), groups_); }

void IntegerWeights::Pack(const int8_t* weight, int32_t* packed, void* scratch) const {
  const int64_t count = row_bytes_ * groups_ * group_filters_;
  auto* const bytes = static_cast<int8_t*>(scratch);
  std::fill_n(bytes, count, 0);
  if (count > 0) to_rows_.Run(weight, bytes);
  const bool is_widened = per_word_ != kWordBytes;
  if (is_widened) std::copy_n(bytes, count, reinterpret_cast<int16_t*>(bytes + count));
  const auto* rows = reinterpret_cast<const float*>(is_widened ? bytes + count : bytes);
  const auto sum_words = is_widened ? Simd().integers->sum_int16 : Simd().integers->sum_int8;

  const int64_t panel_width = Simd().gemm->panel_width;
  const int64_t panels = CeilDivide(group_filters_, panel_width);
  const auto pack_panel = [&](int64_t group, int64_t first) {
    const int64_t filters = std::min(panel_width, group_filters_ - first);
    const float* first_row = rows + (group * group_filters_ + first) * depth_;
    int32_t* header = packed + group * group_words() + first * (header_rows_ + depth_);
    const int64_t header_words = PackedFloats(header_rows_, filters);
    std::fill_n(header, header_words, 0);
    for (int64_t filter = 0; filter < filters; ++filter) {
      header[filter] = sum_words(first_row + filter * depth_, depth_);
    }
    PackRows(first_row, kFloat32, {{depth_, filters}, {1, depth_}}, 0, depth_,
             reinterpret_cast<float*>(header + header_words));
  };
  ops::ParallelRanges(threads_, groups_ * panels, (1 + depth_) * panel_width,
                      [&](int64_t index, int64_t end, int /*worker*/) {
                        for (; index < end; ++index) {
                          pack_panel(index / panels, index % panels * panel_width);
                        }
                      });
}

std::optional<std::vector<int32_t>> IntegerWeights::TakeCorrections(int32_t* packed,
                                                                    int64_t most_words) const {
  const int64_t lanes = Simd().gemm->lanes;
  std::vector<int32_t> corrections;
  std::vector<int32_t> taken(lanes);
  const auto add_entry = [&](int64_t k) {
    if (std::ranges::count(taken, 0) == lanes) return;
    corrections.push_back(static_cast<int32_t>(k));
    corrections.insert(corrections.end(), taken.begin(), taken.end());
  };
  const int64_t panels = CeilDivide(group_filters_, Simd().gemm->panel_width);
  int32_t* header = packed;
  for (int64_t index = 0; index < groups_ * panels; ++index) {
    if (std::ssize(corrections) > most_words) return std::nullopt;
    const int64_t width = PanelWidth(index % panels, group_filters_);
    int32_t* const starts = header + width;
    int32_t* const panel = header + header_rows_ * width;
    const auto next_entry = [&] {
      return static_cast<int32_t>(packed + words() - starts + std::ssize(corrections));
    };
    starts[0] = next_entry();
    for (int64_t vector = 0; vector < width / lanes; ++vector) {
      for (int64_t k = 0; k < depth_; ++k) {
        int32_t* words = panel + k * width + vector * lanes;
        std::transform(words, words + lanes, taken.begin(), TakeSaturating);
        add_entry(k);
        if (saturating_words_ == 1 || k % 2 == 0) continue;
        std::transform(words - width, words - width + lanes, words, taken.begin(),
                       TakeSaturatingAfter);
        add_entry(k);
      }
      starts[vector + 1] = next_entry();
    }
    header = panel + depth_ * width;
  }
  if (std::ssize(corrections) > most_words) return std::nullopt;
  return corrections;
}

}  // namespace infini::cpu
