// The tile on Arm's int8 matrix multiply, which takes two rows, two columns and two words at once.
// It interleaves two rows of the ordinary panel in registers.
#pragma once

#include "kernels/cpu/simd/tile_results.h"

#ifdef INFINI_ARM_EXTENSIONS
namespace infini::cpu::INFINI_ISA {

template <int kPairs, int kVectors>
class I8mmTile {
 public:
  // As TileSummer describes it. An odd last row is computed twice.
  static const char* Sum(const GemmStrip& strip, int64_t first_row, int64_t row_count,
                         const char* prefetch, const float* starts, float* sums) {
    const float* rows[2 * kPairs];
    INFINI_UNROLL
    for (int row = 0; row < 2 * kPairs; ++row) {
      rows[row] = strip.rows[first_row + (row < row_count ? row : 0)];
    }
    I8mmTile tile;
    ForEach([&](int pair, int vector) INFINI_INLINE_LAMBDA {
      const float32x4_t start = vld1q_f32(starts + vector * kLanes);
      tile.sums_[pair][vector][0] = vcombine_f32(vget_low_f32(start), vget_low_f32(start));
      tile.sums_[pair][vector][1] = vcombine_f32(vget_high_f32(start), vget_high_f32(start));
    });
    const float* panel = strip.panel;
    for (int64_t segment = 0; segment < strip.segment_count; ++segment) {
      int64_t k = strip.segments[segment].offset;
      const int64_t end = k + strip.segments[segment].depth;
      for (; __builtin_expect_with_probability(k + 2 <= end, 1, 0.999); k += 2) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += 2 * strip.prefetch_step;
        tile.template AddWords<2>(rows, k, panel);
      }
      if (k < end) tile.template AddWords<1>(rows, k, panel);
    }
    ForEach([&](int pair, int vector) INFINI_INLINE_LAMBDA {
      const float32x4_t left = tile.sums_[pair][vector][0];
      const float32x4_t right = tile.sums_[pair][vector][1];
      float* target = sums + 2 * pair * kPanelWidth + vector * kLanes;
      vst1q_f32(target, vcombine_f32(vget_low_f32(left), vget_low_f32(right)));
      vst1q_f32(target + kPanelWidth, vcombine_f32(vget_high_f32(left), vget_high_f32(right)));
    });
    return prefetch;
  }

 private:
  template <typename Visit>
  static INFINI_INLINE void ForEach(const Visit& visit) {
    INFINI_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        visit(pair, vector);
      }
    }
  }

  template <int kWords>
  INFINI_INLINE void AddWords(const float* const* rows, int64_t k, const float*& panel) {
    const auto words_of = [&](int row) INFINI_INLINE_LAMBDA {
      uint64_t words = 0;
      __builtin_memcpy(&words, rows[row] + k, kWords * sizeof(float));
      return vcreate_u64(words);
    };
    uint64x2_t a[kPairs];
    INFINI_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      a[pair] = vcombine_u64(words_of(2 * pair), words_of(2 * pair + 1));
    }
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const float32x4_t first = vld1q_f32(panel + vector * kLanes);
      const float32x4_t second =
          kWords > 1 ? vld1q_f32(panel + (kVectors + vector) * kLanes) : vdupq_n_f32(0);
      const float32x4_t left = vzip1q_f32(first, second);
      const float32x4_t right = vzip2q_f32(first, second);
      INFINI_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        // Volatile, or the compiler loads further ahead than it has registers for.
        asm volatile(INFINI_ARM_EXTENSIONS
                     "smmla %0.4s, %2.16b, %3.16b\n smmla %1.4s, %2.16b, %4.16b"
                     : "+&w"(sums_[pair][vector][0]), "+w"(sums_[pair][vector][1])
                     : "w"(a[pair]), "w"(left), "w"(right));
      }
    }
    panel += kWords * kVectors * kLanes;
  }

  // Each holds two columns of the pair's first row, and then of its second.
  float32x4_t sums_[kPairs][kVectors][2];
};

template <typename Step, int kRows, int kVectors>
struct I8mmStrip {
  static void Compute(const GemmStrip& strip) {
    ComputeFromIntegers(strip, {I8mmTile<(kRows + 1) / 2, kVectors>::Sum, kRows});
  }
};

}  // namespace infini::cpu::INFINI_ISA
#endif
