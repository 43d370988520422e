#include "kernels/cpu/gemm/block_strips.h"

#include <array>
#include <cstring>

#include "base/arithmetic.h"

namespace infini::cpu {

BlockStrips::BlockStrips(BlockFormat format, const ops::Encoding& encoding, const Sizes& shape,
                         int64_t groups)
    : layout_(kBlockLayouts[format]),
      encoding_(&encoding),
      lanes_(Simd().gemm->lanes),
      groups_(groups),
      rows_(shape[0] / groups),
      strips_(CeilDivide(rows_, lanes_)),
      groups_per_row_(shape[1] / encoding.group_elements) {
  const int minima = layout_.has_minima ? 1 : 0;
  const int block_bytes = layout_.factors_per_block * (1 + minima) + 4 * layout_.bits;
  strip_bytes_ =
      groups_per_row_ * lanes_ * (2 + 2 * minima + layout_.blocks_per_group * block_bytes);
}

uint8_t* BlockStrips::PackGroup(const ops::IntegerGroup& group, uint8_t* strip,
                                int64_t lane) const {
  const auto put = [&](auto field) {
    std::memcpy(strip + lane * sizeof(field), &field, sizeof(field));
    strip += lanes_ * sizeof(field);
  };
  put(group.scale);
  if (layout_.has_minima) put(group.minimum);
  const int more_bits = layout_.bits - 4;
  for (int block = 0; block < layout_.blocks_per_group; ++block) {
    for (int part = 0; part < layout_.factors_per_block; ++part) {
      put(group.scale_factors[block * layout_.factors_per_block + part]);
    }
    if (layout_.has_minima && layout_.factors_per_block > 0) put(group.minimum_factors[block]);
    std::array<uint32_t, kValuesPerBlock / 4> words;
    std::memcpy(words.data(), group.codes + block * kValuesPerBlock, kValuesPerBlock);
    if (layout_.bits < 8) {
      constexpr uint32_t kNibbles = 0x0f0f0f0f;
      std::array<uint32_t, kValuesPerBlock / 4> planes{};
      for (int word = 0; word < std::ssize(words); ++word) {
        planes[word % 4] |= (words[word] & kNibbles) << (word / 4 * 4);
        planes[4 + word * more_bits / 8] |= (words[word] >> 4 & kNibbles) << (word * more_bits % 8);
      }
      words = planes;
    }
    for (int word = 0; word < layout_.bits; ++word) {
      put(words[word]);
    }
  }
  return strip;
}

void BlockStrips::Pack(const uint8_t* stored, const Sizes& strides, uint8_t* packed) const {
  std::memset(packed, 0, bytes());
  std::array<uint8_t, ops::Encoding::kMaxGroupBytes> dense;
  ops::IntegerGroup group{};
  for (int64_t row = 0; row < groups_ * rows_; ++row) {
    uint8_t* strip = packed + row / rows_ * group_bytes() + row % rows_ / lanes_ * strip_bytes_;
    for (int64_t index = 0; index < groups_per_row_; ++index) {
      const uint8_t* bytes =
          stored + row * strides[0] + index * encoding_->group_elements * strides[1];
      for (int byte = 0; strides[1] != 1 && byte < encoding_->group_elements; ++byte) {
        dense[byte] = bytes[byte * strides[1]];
      }
      encoding_->split(strides[1] == 1 ? bytes : dense.data(), group);
      strip = PackGroup(group, strip, row % rows_ % lanes_);
    }
  }
}

}  // namespace infini::cpu
