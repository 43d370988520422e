// The register tile behind matmul, convolution and attention, for any instruction that multiplies
// words. A `Step` gives that instruction, as Step::Add(sum, a, b).
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

inline constexpr int64_t kTileLineBytes = 64;
inline constexpr int64_t kWordsPerLine = kTileLineBytes / sizeof(float);

INFINI_INLINE Vector SplatWord(const float* word) {
  float bits = 0;
  __builtin_memcpy(&bits, word, sizeof(bits));
  return Splat(bits);
}

// The sums are held as floats, whatever their bits mean. `Last` is Whole or Part, for the last
// vector of each row.
template <typename Step, int kRows, int kVectors, typename Last = Whole>
class Tile {
 public:
  INFINI_INLINE explicit Tile(Last last = {}) : last_(last) {}

  // Calls visit(sum, row, column, Whole or Part) for each vector of the tile.
  template <typename Visit>
  INFINI_INLINE void ForEach(const Visit& visit) {
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors - 1; ++vector) {
        visit(sums_[row][vector], row, vector * kLanes, Whole{});
      }
      visit(sums_[row][kVectors - 1], row, (kVectors - 1) * kLanes, last_);
    }
  }

  INFINI_INLINE void Write(float* target, int64_t pitch) {
    ForEach([&](Vector& sum, int row, int64_t column, auto part)
                INFINI_INLINE_LAMBDA { Store(sum, target + row * pitch + column, part); });
  }

  // Leaves `prefetch` where the next tile goes on.
  INFINI_INLINE void AddProducts(const GemmStrip& strip, const float* const* row_starts,
                                 const char*& prefetch) {
    // Narrow panels take several steps per turn, to spread the loop's cost over enough arithmetic.
    constexpr bool kTakesTwo = Step::kSaturatingWords == 2;
    constexpr int kSteps = kTakesTwo ? 2 : kVectors > 2 ? 1 : Step::kNarrowSteps;
    const int64_t wanted_step = strip.prefetch_step * kSteps;
    const int64_t prefetch_step = wanted_step < kTileLineBytes ? wanted_step : kTileLineBytes;
    const float* panel = strip.panel;
    const float* rows[kRows];
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = row_starts[row];
    }
    for (int64_t segment = 0; segment < strip.segment_count; ++segment) {
      int64_t k = strip.segments[segment].offset;
      const int64_t end = k + strip.segments[segment].depth;
      // Unless GCC knows how hot this loop is, it leaves sums on the stack.
      for (; __builtin_expect_with_probability(k + kSteps <= end, 1, 0.999); k += kSteps) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += prefetch_step;
        if constexpr (kTakesTwo) {
          AddTwoSteps(rows, k, panel);
        } else {
          INFINI_UNROLL
          for (int step = 0; step < kSteps; ++step) {
            AddStep(rows, k + step, panel);
          }
        }
      }
      for (; kSteps > 1 && k < end; ++k) {
        AddStep(rows, k, panel);
      }
    }
  }

  INFINI_INLINE void AddCorrections(const Corrections& corrections, const float* const* rows) {
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const int32_t* entry = corrections.starts + corrections.starts[vector];
      const int32_t* const end = corrections.starts + corrections.starts[vector + 1];
      for (; entry != end; entry += 1 + kLanes) {
        const int64_t k = corrections.offsets[entry[0]];
        const Vector b = hn::BitCast(kTag, hn::LoadU(IntTag(), entry + 1));
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          Step::Add(sums_[row][vector], SplatWord(rows[row] + k), b);
        }
      }
    }
  }

 private:
  INFINI_INLINE void AddStep(const float* const* rows, int64_t k, const float*& panel) {
    Vector b[kVectors];
    INFINI_UNROLL
    for (Vector& vector : b) {
      // The panel lives in the second-level cache, from which Intel's cores fetch too late.
      if (HWY_TARGET <= HWY_AVX3) __builtin_prefetch(panel + 8 * kWordsPerLine);
      vector = Load(panel);
      panel += kLanes;
    }
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector a = SplatWord(rows[row] + k);
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Step::Add(sums_[row][vector], a, b[vector]);
      }
    }
  }

  INFINI_INLINE void AddTwoSteps(const float* const* rows, int64_t k, const float*& panel) {
    Vector b[2 * kVectors];
    INFINI_UNROLL
    for (Vector& vector : b) {
      vector = Load(panel);
      panel += kLanes;
    }
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector first = SplatWord(rows[row] + k);
      const Vector second = SplatWord(rows[row] + k + 1);
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Step::AddTwo(sums_[row][vector], first, b[vector], second, b[kVectors + vector]);
      }
    }
  }

  Vector sums_[kRows][kVectors];
  Last last_;
};

// The step for float32, whose sizes most others share.
struct PlainStep {
  // Of a tile as wide as a panel. Its sums, a row of the panel and a word of A fill the registers.
  static constexpr int kRows = kHas32Registers || HWY_TARGET == HWY_AVX2 ? 6 : 4;
  static constexpr int kNarrowRows = kMaxTileRows;
  static constexpr int kNarrowSteps = 1;
  static constexpr int kSaturatingWords = 0;

  static INFINI_INLINE void Add(Vector& sum, Vector a, Vector b) { Accumulate(sum, a, b); }
};

// Fills the table of `tile` with Strip<rows, vectors>::Compute.
template <typename Step, template <typename, int, int> typename Strip, int kVectors = 1,
          int kRows = 1>
constexpr GemmTile WithStrips(GemmTile tile) {
  tile.saturating_words = Step::kSaturatingWords;
  tile.rows[kVectors - 1] = kRows;
  tile.strips[kVectors - 1][kRows - 1] = Strip<Step, kRows, kVectors>::Compute;
  if constexpr (kRows < (kVectors < kPanelVectors ? Step::kNarrowRows : Step::kRows)) {
    return WithStrips<Step, Strip, kVectors, kRows + 1>(tile);
  } else if constexpr (kVectors < kPanelVectors) {
    return WithStrips<Step, Strip, kVectors + 1, 1>(tile);
  } else {
    return tile;
  }
}

}  // namespace infini::cpu::INFINI_ISA
