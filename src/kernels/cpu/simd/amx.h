// The tile on Intel's matrix unit: 16 rows of A by a whole panel, 16 words of depth at a time.
// `Unit` gives the instructions, so that a test can put a plain model in their place.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu::INFINI_ISA {

template <typename Unit>
class AmxTile {
 public:
  // Each of the unit's eight registers holds so many rows of so many words.
  static constexpr int64_t kSide = 16;
  static constexpr int64_t kSumsPitch = 4 * kSide;

  // As TileSummer describes it.
  static const char* Sum(const GemmStrip& strip, int64_t first_row, int64_t row_count,
                         const char* prefetch, const float* starts, float* sums) {
    const int64_t vectors = (strip.columns + kSide - 1) / kSide;
    ForEachSum(vectors, [&]<int kSum>() { Unit::template Load<kSum>(starts + kSum * kSide, 0); });
    AmxTile tile(strip, strip.rows + first_row, row_count, vectors);
    for (int64_t index = 0; index < strip.segment_count; ++index) {
      tile.AddSegment(strip.segments[index]);
    }
    if (tile.gathered_ > 0) tile.AddRemainder();
    ForEachSum(vectors,
               [&]<int kSum>() { Unit::template Store<kSum>(sums + kSum * kSide, kSumsPitch); });
    return prefetch;
  }

 private:
  // Registers 0 to 3 hold the sums, and B takes turns in the two after A's.
  static constexpr int kA = 4;

  AmxTile(const GemmStrip& strip, const float* const* rows, int64_t row_count, int64_t vectors)
      : rows_(rows), row_count_(row_count), vectors_(vectors), panel_(strip.panel) {
    is_evenly_spaced_ = row_count == kSide;
    for (int64_t row = 2; row < row_count; ++row) {
      is_evenly_spaced_ = is_evenly_spaced_ && rows[row] - rows[row - 1] == rows[1] - rows[0];
    }
  }

  template <typename Visit>
  static void ForEachSum(int64_t vectors, const Visit& visit) {
    visit.template operator()<0>();
    if (vectors > 1) visit.template operator()<1>();
    if (vectors > 2) visit.template operator()<2>();
    if (vectors > 3) visit.template operator()<3>();
  }

  void Multiply(const float* a, int64_t a_pitch, const float* b) {
    Unit::template Load<kA>(a, a_pitch);
    ForEachSum(vectors_, [&]<int kSum>() {
      constexpr int kB = kA + 1 + kSum % 2;
      Unit::template Load<kB>(b + kSum * kSide, vectors_ * kSide);
      Unit::template Multiply<kSum, kA, kB>();
    });
    panel_ += kSide * vectors_ * kSide;
  }

  // The unit reads rows of one pitch in place. Others, and the ends of segments, are gathered.
  void AddSegment(Segment left) {
    while (left.depth > 0) {
      const int64_t words = left.depth < kSide - gathered_ ? left.depth : kSide - gathered_;
      if (words == kSide && is_evenly_spaced_) {
        Multiply(rows_[0] + left.offset, rows_[1] - rows_[0], panel_);
      } else {
        Gather(left.offset, words);
      }
      left = {left.offset + words, left.depth - words};
    }
  }

  void Gather(int64_t offset, int64_t words) {
    for (int64_t row = 0; row < kSide; ++row) {
      const float* source = rows_[row < row_count_ ? row : 0] + offset;
      if (words == kSide) {
        __builtin_memcpy(a_[row], source, sizeof(a_[row]));
      } else {
        __builtin_memcpy(a_[row] + gathered_, source, words * sizeof(float));
      }
    }
    gathered_ = (gathered_ + words) % kSide;
    if (gathered_ == 0) Multiply(a_[0], kSide, panel_);
  }

  // Both factors are filled up with zeros, since the panel ends here.
  void AddRemainder() {
    alignas(64) float b[kSide * kSumsPitch] = {};
    __builtin_memcpy(b, panel_, gathered_ * vectors_ * kSide * sizeof(float));
    for (float* row : a_) {
      __builtin_memset(row + gathered_, 0, (kSide - gathered_) * sizeof(float));
    }
    Multiply(a_[0], kSide, b);
  }

  alignas(64) float a_[kSide][kSide];
  const float* const* rows_;
  int64_t row_count_;
  int64_t vectors_;
  const float* panel_;
  bool is_evenly_spaced_;
  int64_t gathered_ = 0;  // Words of each row in `a_`.
};

}  // namespace infini::cpu::INFINI_ISA
