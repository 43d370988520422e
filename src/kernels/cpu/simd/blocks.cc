// A tile is some rows by one vector of columns. It unpacks each word of codes in registers, once
// for all its rows, and scales its integer sums at the end of each block.
#include "kernels/cpu/simd/bytes.h"
#include "kernels/cpu/simd/halves.h"
#include "kernels/cpu/simd/steps.h"

namespace infini::cpu::INFINI_ISA {
namespace blocks {
namespace {

constexpr int kWords = kValuesPerBlock / 4;
constexpr int64_t kVectorBytes = 4 * kLanes;

INFINI_INLINE IntVector InEachByte(int byte) { return Integers(byte * 0x01010101); }
INFINI_INLINE IntVector ShiftedDown(IntVector x, int bits) {
  return bits >= 0 ? hn::ShiftRightSame(x, bits) : hn::ShiftLeftSame(x, -bits);
}

// Walks along a strip. After Next, its members are those of one block.
template <BlockFormat kFormat>
class BlockReader {
 public:
  static constexpr BlockLayout kLayout = kBlockLayouts[kFormat];
  static constexpr bool kIsPanel = kFormat >= kUInt4Panels;
  static constexpr int kParts = kLayout.factors_per_block == 2 ? 2 : 1;

  INFINI_INLINE explicit BlockReader(const BlockTile& tile)
      : tile_(tile), next_(tile.strip), pitch_(kIsPanel ? 4 * tile.width : kVectorBytes) {
    SetToZero(scales);
  }

  INFINI_INLINE void Next(int64_t block) {
    if constexpr (kIsPanel) {
      if (left_-- == 0) ReadPanelNumbers(block);
    } else {
      ReadNumbers(block);
    }
    codes_ = next_;
    next_ += kLayout.bits * pitch_;
    if (kIsPanel || !tile_.prefetches) return;
    constexpr int64_t kAheadBytes = 6144;
    INFINI_UNROLL
    for (int64_t line = 0; line <= kLayout.bits * kVectorBytes; line += 64)
      __builtin_prefetch(codes_ + kAheadBytes + line);
  }

  // The position in its block of one byte of a word.
  static constexpr int PositionOf(int word, int byte) {
    return kFormat == kUInt4Panels ? word / 2 * 8 + word % 2 + 2 * byte : 4 * word + byte;
  }

  INFINI_INLINE IntVector Codes(int word) const {
    if constexpr (kLayout.bits == 8) return Stored(word);
    const int nibble = kFormat == kUInt4Panels ? word % 2 : word / 4;
    const IntVector low =
        hn::And(ShiftedDown(Stored(kFormat == kUInt4Panels ? word / 2 : word % 4), 4 * nibble),
                InEachByte(15));
    constexpr int kMore = (kLayout.bits - 4) % 4;
    if constexpr (kMore == 0) return low;
    const IntVector high = ShiftedDown(Stored(4 + word * kMore / 8), word * kMore % 8 - 4);
    return hn::OrAnd(low, high, InEachByte(((1 << kMore) - 1) << 4));
  }

  INFINI_INLINE Vector Value(IntVector codes, int word, int byte) const {
    const IntVector code = hn::And(ShiftedDown(codes, 8 * byte), Integers(255));
    const Vector centred = hn::ConvertTo(kTag, hn::Sub(code, Integers(kLayout.middle)));
    if constexpr (kIsPanel) return hn::Mul(hn::Sub(centred, zero_), scales[0]);
    const Vector value = hn::Mul(centred, scales[word * kParts / kWords]);
    return kLayout.has_minima ? hn::Sub(value, minimum) : value;
  }

  Vector scales[kParts];
  Vector minimum = Zeros();

 private:
  INFINI_INLINE IntVector Stored(int index) const {
    return hn::LoadU(IntTag{}, reinterpret_cast<const int32_t*>(codes_ + index * pitch_));
  }

  INFINI_INLINE Vector TakeHalves() {
    next_ += 2 * kLanes;
    return Load(reinterpret_cast<const F16*>(next_ - 2 * kLanes));
  }

  INFINI_INLINE Vector TakeFactors() {
    const hn::Rebind<int8_t, Tag> tag;
    next_ += kLanes;
    const auto bytes = hn::LoadU(tag, reinterpret_cast<const int8_t*>(next_ - kLanes));
    return hn::ConvertTo(kTag, hn::PromoteTo(IntTag{}, bytes));
  }

  INFINI_INLINE void ReadNumbers(int64_t block) {
    if (block % kLayout.blocks_per_group == 0) {
      group_scale_ = TakeHalves();
      if constexpr (kLayout.has_minima) group_minimum_ = TakeHalves();
    }
    INFINI_UNROLL
    for (Vector& scale : scales)
      scale = kLayout.factors_per_block > 0 ? hn::Mul(group_scale_, TakeFactors()) : group_scale_;
    if constexpr (kLayout.has_minima)
      minimum =
          kLayout.factors_per_block > 0 ? hn::Mul(group_minimum_, TakeFactors()) : group_minimum_;
  }

  INFINI_INLINE void ReadPanelNumbers(int64_t block) {
    const int64_t index = block / tile_.blocks_per_scale * tile_.width;
    left_ = tile_.blocks_per_scale - 1;
    scales[0] = LoadAs(tile_.scale_type, tile_.scales, index);
    zero_ = tile_.zeros != nullptr ? LoadAs(tile_.zero_type, tile_.zeros, index)
                                   : Splat(1 << (kLayout.bits - 1));
    minimum = hn::Mul(zero_, scales[0]);
  }

  const BlockTile& tile_;
  const uint8_t* next_;
  const uint8_t* codes_ = nullptr;
  int64_t pitch_;
  int64_t left_ = 0;  // The blocks that the present numbers still serve.
  Vector group_scale_ = Zeros();
  Vector group_minimum_ = Zeros();
  Vector zero_ = Zeros();
};

// Each adds to a lane the products of its four codes, of up to kBits, with four signed bytes.
struct PlainProducts {
  static constexpr int kBits = HWY_TARGET <= HWY_SSE4 ? 7 : 8;

  static INFINI_INLINE IntVector Add(IntVector sum, IntVector codes, int32_t bytes) {
#if HWY_TARGET <= HWY_AVX2
    Vector total = hn::BitCast(kTag, sum);
    MaddBytes::Add(total, hn::BitCast(kTag, codes), hn::BitCast(kTag, Integers(bytes)));
    return hn::BitCast(IntTag{}, total);
#elif HWY_TARGET == HWY_SSE4
    const __m128i pairs = _mm_maddubs_epi16(codes.raw, _mm_set1_epi32(bytes));
    return hn::Add(sum, IntVector{_mm_madd_epi16(pairs, _mm_set1_epi16(1))});
#else
    for (int shift = 0; shift < 32; shift += 8) {
      const IntVector code = hn::And(ShiftedDown(codes, shift), Integers(255));
      sum = hn::Add(sum, hn::Mul(code, Integers(static_cast<int8_t>(bytes >> shift))));
    }
    return sum;
#endif
  }
};

template <typename Step, int kCodeBits>
struct ExtendedProducts {
  static constexpr int kBits = kCodeBits;

  static INFINI_INLINE IntVector Add(IntVector sum, IntVector codes, int32_t bytes) {
    Vector total = hn::BitCast(kTag, sum);
    Step::Add(total, hn::BitCast(kTag, codes), hn::BitCast(kTag, Integers(bytes)));
    return hn::BitCast(IntTag{}, total);
  }
};

template <int kRows>
INFINI_INLINE void Finish(const BlockTile& tile, const Vector (&sums)[kRows]) {
  const Part part{tile.columns};
  const Epilogue& epilogue = tile.epilogue;
  const Vector bias = epilogue.bias != nullptr ? Load(epilogue.bias, part) : Zeros();
  INFINI_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row >= tile.rows) break;
    Vector result = hn::Add(sums[row], bias);
    if (epilogue.residual != nullptr)
      result = hn::Add(result, Load(epilogue.residual + row * tile.residual_pitch, part));
    if (epilogue.bounds != nullptr)
      result = Clamp(result, epilogue.bounds->low, epilogue.bounds->high);
    Store(result, tile.output + row * tile.output_pitch, part);
  }
}

// Adds the words from `first` up to `end`, of which `select` takes some bits.
template <typename Products, int kRows>
INFINI_INLINE void AddWords(const auto& reader, int first, int end, const QuantizedBlock* a,
                            IntVector (&sums)[kRows], const auto& select) {
  INFINI_UNROLL
  for (int word = first; word < end; ++word) {
    const IntVector codes = select(reader.Codes(word));
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row)
      sums[row] = Products::Add(sums[row], codes, a[row].words[word]);
  }
}

template <BlockFormat kFormat, typename Products, int kRows>
void MultiplyIntegers(const BlockTile& tile) {
  using Reader = BlockReader<kFormat>;
  constexpr int kWordsPerPart = kWords / Reader::kParts;
  Reader reader(tile);
  const auto* a = static_cast<const QuantizedBlock*>(tile.a);
  Vector totals[kRows];
  SetToZero(totals);
  for (int64_t block = 0; block < tile.blocks; ++block, a += kRows) {
    reader.Next(block);
    INFINI_UNROLL
    for (int part = 0; part < Reader::kParts; ++part) {
      IntVector sums[kRows];
      SetToZero(sums);
      const auto add = [&](const auto& select) INFINI_INLINE_LAMBDA {
        AddWords<Products>(reader, part * kWordsPerPart, (part + 1) * kWordsPerPart, a, sums,
                           select);
      };
      // Codes that the instruction cannot take go in as two nibbles.
      constexpr bool kSplits = Reader::kLayout.bits > Products::kBits;
      if constexpr (kSplits) {
        add([](IntVector codes)
                INFINI_INLINE_LAMBDA { return hn::And(hn::ShiftRight<4>(codes), InEachByte(15)); });
      }
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const IntVector start = Integers(Reader::kLayout.middle != 0 ? a[row].starts[part] : 0);
        sums[row] = kSplits ? hn::Add(hn::ShiftLeft<4>(sums[row]), start) : start;
      }
      add([](IntVector codes)
              INFINI_INLINE_LAMBDA { return kSplits ? hn::And(codes, InEachByte(15)) : codes; });
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        totals[row] = hn::MulAdd(hn::ConvertTo(kTag, sums[row]),
                                 hn::Mul(reader.scales[part], Splat(a[row].scale)), totals[row]);
      }
    }
    if constexpr (Reader::kLayout.has_minima) {
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row)
        totals[row] = hn::NegMulAdd(reader.minimum, Splat(a[row].sum), totals[row]);
    }
  }
  Finish(tile, totals);
}

template <BlockFormat kFormat, int kRows>
void MultiplyFloats(const BlockTile& tile) {
  // One row alone would wait for each of its additions.
  constexpr int kChains = kRows == 1 ? 4 : 1;
  BlockReader<kFormat> reader(tile);
  const auto* a = static_cast<const float*>(tile.a);
  Vector sums[kChains][kRows];
  SetToZero(sums);
  for (int64_t block = 0; block < tile.blocks; ++block, a += kRows * kValuesPerBlock) {
    reader.Next(block);
    INFINI_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const IntVector codes = reader.Codes(word);
      INFINI_UNROLL
      for (int byte = 0; byte < 4; ++byte) {
        const Vector value = reader.Value(codes, word, byte);
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          Accumulate(sums[byte % kChains][row], value,
                     Splat(a[row * kValuesPerBlock + reader.PositionOf(word, byte)]));
        }
      }
    }
  }
  INFINI_UNROLL
  for (int chain = 1; chain < kChains; ++chain)
    sums[0][0] = hn::Add(sums[0][0], sums[chain][0]);
  Finish(tile, sums[0]);
}

template <BlockFormat kFormat>
void WidenColumn(const BlockTile& tile, int64_t lane, float* column) {
  BlockReader<kFormat> reader(tile);
  for (int64_t block = 0; block < tile.blocks; ++block, column += kValuesPerBlock) {
    reader.Next(block);
    for (int index = 0; index < kValuesPerBlock; ++index) {
      float values[kLanes];
      Store(reader.Value(reader.Codes(index / 4), index / 4, index % 4), values);
      column[index] = values[lane];
    }
  }
}

template <BlockFormat kFormat>
bool Quantize(const float* row, int64_t blocks, QuantizedBlock* target, int64_t step) {
  using Reader = BlockReader<kFormat>;
  constexpr float kSmallest = 1e-30F;
  for (; blocks > 0; --blocks, row += kValuesPerBlock, target += step) {
    // As integers, the sizes order as they do as floats, and NaN is above infinity.
    IntVector sizes = Integers(0);
    for (int index = 0; index < kValuesPerBlock; index += kLanes)
      sizes = hn::Max(sizes, BitsOf(hn::Abs(Load(row + index))));
    const float largest = hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(IntTag{}, sizes)));
    if (!(largest < __builtin_inff()) || (largest > 0 && largest < kSmallest)) return false;
    const Vector factor = Splat(largest > 0 ? 127 / largest : 0);
    uint8_t codes[kValuesPerBlock];
    IntVector sums[Reader::kParts];
    SetToZero(sums);
    INFINI_UNROLL
    for (int index = 0; index < kValuesPerBlock; index += kLanes) {
      const IntVector rounded = hn::NearestInt(hn::Mul(Load(row + index), factor));
      IntVector& sum = sums[index * Reader::kParts / kValuesPerBlock];
      sum = hn::Add(sum, rounded);
      StoreBytes(rounded, codes + index, Whole{});
    }
    uint8_t ordered[kValuesPerBlock];
    INFINI_UNROLL
    for (int index = 0; index < kValuesPerBlock; ++index)
      ordered[index] = codes[Reader::PositionOf(index / 4, index % 4)];
    __builtin_memcpy(target->words, ordered, sizeof(ordered));
    int32_t total = 0;
    for (int part = 0; part < Reader::kParts; ++part) {
      const int32_t sum = hn::GetLane(hn::SumOfLanes(IntTag{}, sums[part]));
      target->starts[part] = -Reader::kLayout.middle * sum;
      total += sum;
    }
    target->scale = largest / 127;
    target->sum = target->scale * static_cast<float>(total);
  }
  return true;
}

#define INFINI_BY_ROWS(Products)                                                   \
  {MultiplyIntegers<kFormat, Products, 1>, MultiplyIntegers<kFormat, Products, 2>, \
   MultiplyIntegers<kFormat, Products, 4>, MultiplyIntegers<kFormat, Products, 8>}

#if HWY_TARGET <= HWY_AVX2
using FastProducts = ExtendedProducts<VnniBytes, 8>;
#define INFINI_EXTENDED         \
  INFINI_BY_ROWS(FastProducts), \
      HWY_TARGET <= HWY_AVX3 ? Extension::kAvx512Vnni : Extension::kAvxVnni
#elif defined(INFINI_ARM_EXTENSIONS)
using FastProducts = ExtendedProducts<ByteDot, 7>;
#define INFINI_EXTENDED INFINI_BY_ROWS(FastProducts), Extension::kArmDot
#else
#define INFINI_EXTENDED {}, Extension::kNone
#endif

template <BlockFormat kFormat>
constexpr BlockKernels KernelsFor() {
  return {Quantize<kFormat>,
          INFINI_BY_ROWS(PlainProducts),
          INFINI_EXTENDED,
          MultiplyFloats<kFormat, 1>,
          MultiplyFloats<kFormat, BlockTile::kMostRows>,
          WidenColumn<kFormat>};
}

}  // namespace
}  // namespace blocks

constinit const BlockKernels kBlockKernels[kBlockFormatCount] = {
    blocks::KernelsFor<kQ4Plain>(),     blocks::KernelsFor<kQ5Plain>(),
    blocks::KernelsFor<kQ8Plain>(),     blocks::KernelsFor<kQ4Offset>(),
    blocks::KernelsFor<kQ5Offset>(),    blocks::KernelsFor<kQ4K>(),
    blocks::KernelsFor<kQ5K>(),         blocks::KernelsFor<kQ6K>(),
    blocks::KernelsFor<kUInt4Panels>(), blocks::KernelsFor<kUInt8Panels>()};

}  // namespace infini::cpu::INFINI_ISA
