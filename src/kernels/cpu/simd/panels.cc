// Packed weights of any width, which become float32 in registers.
#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int64_t kWordsPerLine = 16;
constexpr int64_t kWordsAhead = 1536;

template <WordFormat kFormat>
struct Word {
  static constexpr int kValues = kValuesPerWord[kFormat];
  static constexpr int kBits = 32 / kValues;
  static constexpr bool kIsQuantized = kValues > 2;

  // An integer is left where it lies in its word, which makes it this many times too large and
  // saves a shift. The last one would be taken for a sign.
  static constexpr float Gain(int index) {
    return kIsQuantized && index + 1 < kValues ? static_cast<float>(1 << (index * kBits)) : 1;
  }

  // Value `index` of a vector of words, times its gain.
  INFINI_INLINE static Vector Read(const uint32_t* words, int index) {
    if constexpr (kFormat == kOneFloat32) return Load(reinterpret_cast<const float*>(words));
    if constexpr (kFormat == kTwoFloat16)
      return Load(reinterpret_cast<const F16*>(words) + index * kLanes);
    const IntVector bits = hn::LoadU(IntTag{}, reinterpret_cast<const int32_t*>(words));
    if constexpr (kIsQuantized) {
      if (index + 1 == kValues) return hn::ConvertTo(kTag, ShiftRightUnsigned<32 - kBits>(bits));
      return hn::ConvertTo(kTag, hn::And(bits, Integers(((1 << kBits) - 1) << (index * kBits))));
    }
    return hn::BitCast(kTag,
                       index == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, Integers(-0x10000)));
  }

  INFINI_INLINE static Vector Dequantize(const uint32_t* words, int index, Vector zero,
                                         Vector scale) {
    return hn::Mul(hn::MulSub(Read(words, index), Splat(1 / Gain(index)), zero), scale);
  }
};

template <WordFormat kFormat>
INFINI_INLINE Vector ZerosAt(const Panels& panels, int64_t index) {
  if (panels.zeros != nullptr) return LoadAs(panels.zero_type, panels.zeros, index);
  return Splat(static_cast<float>(1U << (Word<kFormat>::kBits - 1)));
}

INFINI_INLINE int64_t WidthOf(const Panels& panels, int64_t panel) {
  const int64_t rest = panels.columns - panel * kPanelWidth;
  return rest >= kPanelWidth ? kPanelWidth : (rest + kLanes - 1) / kLanes * kLanes;
}

// Whether few of the values other than 0 are tiny beside the largest. A sum then loses little by
// holding a multiple of the largest for a while.
bool IsEven(const float* row, int64_t count) {
  constexpr float kTinyShare = 1.0F / 4096;
  constexpr size_t kValuesPerTinyOne = 8;
  Vector largest = Zeros();
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    largest = hn::Max(largest, hn::Abs(Load(row + i, part)));
  });
  const Vector limit = hn::Mul(hn::MaxOfLanes(kTag, largest), Splat(kTinyShare));
  size_t nonzero = 0;
  size_t tiny = 0;
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector size = hn::Abs(Load(row + i, part));
    const auto is_nonzero = hn::Gt(size, Zeros());
    nonzero += hn::CountTrue(kTag, is_nonzero);
    tiny += hn::CountTrue(kTag, hn::And(is_nonzero, hn::Lt(size, limit)));
  });
  return tiny * kValuesPerTinyOne <= nonzero;
}

// The padded row comes first. For integers there follow the same divided by the gains, and its sum
// over each block, which is what that block's zero multiplies.
template <WordFormat kFormat>
bool StageRow(const Panels& panels, const float* row, int64_t depth, float* staged) {
  using W = Word<kFormat>;
  const int64_t padded = panels.word_rows * W::kValues;
  __builtin_memcpy(staged, row, depth * sizeof(float));
  __builtin_memset(staged + depth, 0, (padded - depth) * sizeof(float));
  if constexpr (!W::kIsQuantized) return true;

  const int64_t block_size = padded / panels.blocks;
  for (int64_t block = 0; block < panels.blocks; ++block) {
    Vector sum = Zeros();
    ForEachVector(block_size, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::Add(sum, Load(staged + block * block_size + i, part));
    });
    staged[2 * padded + block] = SumLanes(sum);
  }
  float* __restrict divided = staged + padded;
  for (int64_t first = 0; first < padded; first += W::kValues) {
    INFINI_UNROLL
    for (int index = 0; index < W::kValues; ++index) {
      divided[first + index] = staged[first + index] * (1 / W::Gain(index));
    }
  }
  return IsEven(row, depth);
}

// The hardware's own prefetching would not keep memory busy. Past the end of a matrix, this
// usually starts on the next one.
template <int kVectors>
INFINI_INLINE void PrefetchWords(const uint32_t* words) {
  INFINI_UNROLL
  for (int64_t word = 0; word < kVectors * kLanes; word += kWordsPerLine) {
    __builtin_prefetch(words + kWordsAhead + word);
  }
}

// The kVectors vectors of a panel from `lane` on.
template <WordFormat kFormat, bool kDecodes, int kVectors>
__attribute__((noinline)) void MultiplyColumns(const Panels& panels, const float* staged,
                                               int64_t panel, int64_t lane, float* all_sums) {
  using W = Word<kFormat>;
  // Integers arrive faster than a few sums can be added to. Floats keep one order of summing, so
  // that their format does not show in the result.
  constexpr int kChains = W::kIsQuantized && kVectors < 4 ? 2 : 1;
  const int64_t width = kVectors == kPanelVectors ? kPanelWidth : WidthOf(panels, panel);
  const int64_t first = panel * kPanelWidth;
  const uint32_t* words = panels.words + first * panels.word_rows + lane;
  const int64_t padded = panels.word_rows * W::kValues;
  const float* block_sums = staged + 2 * padded;
  if (W::kIsQuantized && !kDecodes) staged += padded;
  const int64_t block_rows = panels.word_rows / panels.blocks;

  for (int64_t block = 0; block < panels.blocks; ++block) {
    const int64_t numbers = first * panels.blocks + block * width + lane;
    Vector sums[kVectors][kChains];
    INFINI_UNROLL
    for (int index = 0; index < kVectors * kChains; ++index) {
      sums[index / kChains][index % kChains] = Zeros();
    }
    Vector zeros[kVectors];
    Vector scales[kVectors];
    if constexpr (kDecodes) {
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        zeros[vector] = ZerosAt<kFormat>(panels, numbers + vector * kLanes);
        scales[vector] = LoadAs(panels.scale_type, panels.scales, numbers + vector * kLanes);
      }
    }
    for (int64_t row = 0; __builtin_expect_with_probability(row < block_rows, 1, 0.999); ++row) {
      PrefetchWords<kVectors>(words);
      INFINI_UNROLL
      for (int index = 0; index < W::kValues; ++index) {
        const Vector a = Splat(*staged++);
        INFINI_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          const uint32_t* own = words + vector * kLanes;
          Accumulate(sums[vector][index % kChains], a,
                     kDecodes ? W::Dequantize(own, index, zeros[vector], scales[vector])
                              : W::Read(own, index));
        }
      }
      words += width;
    }
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      Vector sum = sums[vector][0];
      INFINI_UNROLL
      for (int chain = 1; chain < kChains; ++chain) {
        sum = hn::Add(sum, sums[vector][chain]);
      }
      float* total = all_sums + first + lane + vector * kLanes;
      if constexpr (kDecodes) {
        if (block > 0) sum = hn::Add(sum, Load(total));
      } else if constexpr (W::kIsQuantized) {
        const int64_t index = numbers + vector * kLanes;
        sum = hn::NegMulAdd(ZerosAt<kFormat>(panels, index), Splat(block_sums[block]), sum);
        sum = hn::MulAdd(sum, LoadAs(panels.scale_type, panels.scales, index),
                         block > 0 ? Load(total) : Zeros());
      }
      Store(sum, total);
    }
  }
}

// Floats that come from the cache arrive faster than one panel's sums can be added to.
constexpr int64_t kCachedWords = int64_t{256} * 1024;
constexpr int kVectorsSideBySide = 8;
constexpr int kPanelsSideBySide = kVectorsSideBySide / kPanelVectors;

template <WordFormat kFormat>
void MultiplyPanelsSideBySide(const Panels& panels, const float* staged, int64_t panel,
                              float* all_sums) {
  using W = Word<kFormat>;
  const int64_t panel_words = kPanelWidth * panels.word_rows;
  const uint32_t* words = panels.words + panel * panel_words;
  Vector sums[kVectorsSideBySide];
  INFINI_UNROLL
  for (Vector& sum : sums) {
    sum = Zeros();
  }
  for (int64_t row = 0; row < panels.word_rows; ++row, words += kPanelWidth) {
    INFINI_UNROLL
    for (int index = 0; index < W::kValues; ++index) {
      const Vector a = Splat(*staged++);
      INFINI_UNROLL
      for (int vector = 0; vector < kVectorsSideBySide; ++vector) {
        const int64_t at = vector / kPanelVectors * panel_words + vector % kPanelVectors * kLanes;
        Accumulate(sums[vector], a, W::Read(words + at, index));
      }
    }
  }
  INFINI_UNROLL
  for (int vector = 0; vector < kVectorsSideBySide; ++vector) {
    Store(sums[vector], all_sums + panel * kPanelWidth + vector * kLanes);
  }
}

template <WordFormat kFormat, bool kDecodes>
void Multiply(const Panels& panels, const float* staged, int64_t first, int64_t end, float* sums) {
  if constexpr (!Word<kFormat>::kIsQuantized) {
    const bool is_cached = panels.columns * panels.word_rows <= kCachedWords;
    const int64_t end_of_whole = HWY_MIN(end, panels.columns / kPanelWidth);
    for (; is_cached && first + kPanelsSideBySide <= end_of_whole; first += kPanelsSideBySide) {
      MultiplyPanelsSideBySide<kFormat>(panels, staged, first, sums);
    }
  }
  for (int64_t panel = first; panel < end; ++panel) {
    const int64_t width = WidthOf(panels, panel);
    if (width == kPanelWidth) {
      MultiplyColumns<kFormat, kDecodes, kPanelVectors>(panels, staged, panel, 0, sums);
      continue;
    }
    for (int64_t lane = 0; lane < width; lane += kLanes) {
      MultiplyColumns<kFormat, kDecodes, 1>(panels, staged, panel, lane, sums);
    }
  }
}

// kRows rows times kVectors vectors of a panel. Each word row fetches `step` more words of `ahead`.
template <WordFormat kFormat, int kRows, int kVectors>
__attribute__((noinline)) void MultiplyTile(const uint32_t* words, int64_t width, int64_t word_rows,
                                            const PanelRows& rows, const uint32_t* ahead,
                                            int64_t step) {
  using W = Word<kFormat>;
  Vector sums[kRows][kVectors];
  SetToZero(sums);
  const float* staged = rows.staged;
  const int64_t pitch = rows.staged_pitch;
  for (; word_rows > 0; --word_rows, words += width, ahead += step) {
    INFINI_UNROLL
    for (int64_t word = 0; word < kVectors * kLanes; word += kWordsPerLine) {
      __builtin_prefetch(ahead + word, 0, 2);
    }
    INFINI_UNROLL
    for (int index = 0; index < W::kValues; ++index, ++staged) {
      Vector values[kVectors];
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        values[vector] = W::Read(words + vector * kLanes, index);
      }
      INFINI_UNROLL
      for (int tile = 0; tile < kRows * kVectors; ++tile) {
        Accumulate(sums[tile / kVectors][tile % kVectors], Splat(staged[tile / kVectors * pitch]),
                   values[tile % kVectors]);
      }
    }
  }
  INFINI_UNROLL
  for (int tile = 0; tile < kRows * kVectors; ++tile) {
    Store(sums[tile / kVectors][tile % kVectors],
          rows.sums + tile / kVectors * rows.sums_pitch + tile % kVectors * kLanes);
  }
}

// A panel meets all rows from the cache, while its tiles share the fetching of the next one.
template <WordFormat kFormat>
void MultiplyRows(const Panels& panels, const PanelRows& rows, int64_t first, int64_t end) {
  constexpr int64_t kMostRows = kHas32Registers ? 8 : 6;
  constexpr decltype(&MultiplyTile<kFormat, 2, 1>) kTiles[][2] = {
      {MultiplyTile<kFormat, 2, 1>, MultiplyTile<kFormat, 2, 2>},
      {MultiplyTile<kFormat, 4, 1>, MultiplyTile<kFormat, 4, 2>},
      {MultiplyTile<kFormat, 6, 1>, MultiplyTile<kFormat, 6, 2>},
      {MultiplyTile<kFormat, kMostRows, 1>, MultiplyTile<kFormat, kMostRows, 2>}};
  const int64_t panel_words = kPanelWidth * panels.word_rows;
  const int64_t step = 2 * kLanes / ((rows.count + kMostRows - 1) / kMostRows);
  for (int64_t panel = first; panel < end; ++panel) {
    const int64_t width = WidthOf(panels, panel);
    const uint32_t* words = panels.words + panel * panel_words;
    const uint32_t* ahead = words + panel_words;
    for (int64_t lane = 0; lane < width; lane += 2 * kLanes) {
      for (int64_t row = 0; row < rows.count; row += kMostRows, ahead += step * panels.word_rows) {
        PanelRows some = rows;
        some.staged += row * rows.staged_pitch;
        some.sums += row * rows.sums_pitch + panel * kPanelWidth + lane;
        const int64_t pairs = (HWY_MIN(kMostRows, rows.count - row) + 1) / 2;
        kTiles[pairs - 1][width - lane > kLanes](words + lane, width, panels.word_rows, some, ahead,
                                                 step);
      }
    }
  }
}

template <WordFormat kFormat>
void Widen(const Panels& panels, int64_t panel, int64_t first_row, int64_t end_row, float* wide) {
  using W = Word<kFormat>;
  const int64_t width = WidthOf(panels, panel);
  const int64_t first = panel * kPanelWidth;
  const int64_t block_rows = panels.word_rows / panels.blocks;
  const uint32_t* words = panels.words + first * panels.word_rows;
  int64_t block = first_row < end_row ? first_row / block_rows : 0;
  for (int64_t row = first_row; row < end_row; ++row, wide += W::kValues * width) {
    if (row == (block + 1) * block_rows) ++block;
    for (int64_t lane = 0; lane < width; lane += kLanes) {
      const int64_t at = first * panels.blocks + block * width + lane;
      const Vector zero = W::kIsQuantized ? ZerosAt<kFormat>(panels, at) : Zeros();
      const Vector scale = W::kIsQuantized ? LoadAs(panels.scale_type, panels.scales, at) : Zeros();
      INFINI_UNROLL
      for (int index = 0; index < W::kValues; ++index) {
        const uint32_t* own = words + row * width + lane;
        Store(W::kIsQuantized ? W::Dequantize(own, index, zero, scale) : W::Read(own, index),
              wide + index * width + lane);
      }
    }
  }
}

template <WordFormat kFormat>
constexpr PanelKernels KernelsFor() {
  PanelKernels kernels{StageRow<kFormat>, Multiply<kFormat, false>,
                       Multiply<kFormat, Word<kFormat>::kIsQuantized>, nullptr, Widen<kFormat>};
  if constexpr (Word<kFormat>::kValues == 2) kernels.multiply_rows = MultiplyRows<kFormat>;
  return kernels;
}

}  // namespace

constinit const PanelKernels kPanelKernels[kWordFormatCount] = {
    KernelsFor<kOneFloat32>(), KernelsFor<kTwoFloat16>(), KernelsFor<kTwoBFloat16>(),
    KernelsFor<kFourUInt8>(),  KernelsFor<kEightUInt4>(), KernelsFor<kSixteenUInt2>()};

}  // namespace infini::cpu::INFINI_ISA
