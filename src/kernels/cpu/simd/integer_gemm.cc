// The register tile behind products of bytes. No step saturates.
#include "kernels/cpu/simd/bytes.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// One register more than the float tile needs is left for a product on its way to the sum.
constexpr int kIntegerTileRows = kHas32Registers ? 6 : 5;
constexpr int64_t kWordBytes = 4;

INFINI_INLINE IntVector AddProductsOfHalves(IntVector sum, IntVector a, IntVector b) {
#if HWY_TARGET <= HWY_AVX3
  return hn::Add(sum, IntVector{_mm512_madd_epi16(a.raw, b.raw)});
#elif HWY_TARGET == HWY_AVX2
  return hn::Add(sum, IntVector{_mm256_madd_epi16(a.raw, b.raw)});
#elif HWY_TARGET == HWY_SSE4
  return hn::Add(sum, IntVector{_mm_madd_epi16(a.raw, b.raw)});
#else
  const auto low = [](IntVector x)
                       INFINI_INLINE_LAMBDA { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
  return hn::Add(hn::Add(sum, hn::Mul(low(a), low(b))),
                 hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
}

// In assembly, so that nothing else in this build needs the extension.
#if HWY_TARGET <= HWY_AVX3
#define INFINI_HAS_BYTE_PRODUCTS
INFINI_INLINE IntVector AddProductsOfBytes(IntVector sum, IntVector a, IntVector b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR
#define INFINI_HAS_BYTE_PRODUCTS
INFINI_INLINE IntVector AddProductsOfBytes(IntVector sum, IntVector a, IntVector b) {
  asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
  return sum;
}
#endif

using AddWords = IntVector (*)(IntVector sum, IntVector a, IntVector b);

// Out of line and apart from what follows, or the compiler spills the sums.
template <AddWords kAdd, int kVectors>
__attribute__((noinline)) void SumTile(const IntegerStrip& strip, const uint8_t* const* row_starts,
                                       const char*& prefetch_from, int32_t* tile) {
  IntVector sums[kIntegerTileRows][kVectors];
  const uint8_t* rows[kIntegerTileRows];
  INFINI_UNROLL
  for (int row = 0; row < kIntegerTileRows; ++row) {
    rows[row] = row_starts[row];
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[row][vector] = hn::LoadU(IntTag(), strip.starts + vector * kLanes);
    }
  }
  const int32_t* panel = strip.panel;
  const char* prefetch = prefetch_from;
  const int64_t prefetch_step = strip.prefetch_step;
  for (int64_t segment = 0; segment < strip.segment_count; ++segment) {
    int64_t at = strip.segments[segment].offset;
    for (const int64_t end = at + strip.segments[segment].depth * kWordBytes; at < end;
         at += kWordBytes) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
      IntVector b[kVectors];
      INFINI_UNROLL
      for (IntVector& vector : b) {
        if (HWY_TARGET <= HWY_AVX3) __builtin_prefetch(panel + 8 * kLanes);
        vector = hn::LoadU(IntTag(), panel);
        panel += kLanes;
      }
      INFINI_UNROLL
      for (int row = 0; row < kIntegerTileRows; ++row) {
        int32_t word = 0;
        __builtin_memcpy(&word, rows[row] + at, sizeof(word));
        INFINI_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          sums[row][vector] = kAdd(sums[row][vector], hn::Set(IntTag(), word), b[vector]);
        }
      }
    }
  }
  prefetch_from = prefetch;
  INFINI_UNROLL
  for (int row = 0; row < kIntegerTileRows; ++row) {
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      hn::StoreU(sums[row][vector], IntTag(), tile + (row * kPanelVectors + vector) * kLanes);
    }
  }
}

template <IntegerStrip::Result kResult>
void FinishTile(const IntegerStrip& shared, const int32_t* tile, int64_t first_row, int64_t rows) {
  const IntegerStrip strip = shared;  // A copy, which stores to the output cannot alias.
  // Bytes count steps of their scale.
  const float factor = kResult == IntegerStrip::kBytes ? 1 / strip.quantization.scale : 1;
  const Encoder encode(strip.quantization, {strip.bounds.low * factor, strip.bounds.high * factor});
  ForEachVector(strip.columns, [&](int64_t column, auto part) INFINI_INLINE_LAMBDA {
    const Vector scale = hn::Mul(Load(strip.scales + column), Splat(factor));
    const Vector bias = hn::Mul(Load(strip.biases + column), Splat(factor));
    for (int64_t row = 0; row < rows; ++row) {
      const IntVector sum = hn::LoadU(IntTag(), tile + row * kPanelVectors * kLanes + column);
      const int64_t at = (first_row + row) * strip.output_pitch + column;
      Vector y = hn::MulAdd(hn::ConvertTo(kTag, sum), scale, bias);
      if (strip.residual != nullptr) {
        y = hn::MulAdd(
            Load(strip.residual + (first_row + row) * strip.residual_pitch + column, part),
            Splat(factor), y);
      }
      if constexpr (kResult == IntegerStrip::kBytes) {
        StoreBytes(encode(y), static_cast<uint8_t*>(strip.output) + at, part);
      } else if constexpr (kResult == IntegerStrip::kFloats) {
        Store(Clamp(y, strip.bounds.low, strip.bounds.high), static_cast<float*>(strip.output) + at,
              part);
      } else {
        Store(hn::BitCast(kTag, sum), static_cast<float*>(strip.output) + at, part);
      }
    }
  });
}

template <AddWords kAdd, int kVectors = kPanelVectors>
void MultiplyStrip(const IntegerStrip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) return MultiplyStrip<kAdd, kVectors - 1>(strip);
  }
  constexpr decltype(&FinishTile<IntegerStrip::kSums>) kFinish[] = {
      FinishTile<IntegerStrip::kSums>, FinishTile<IntegerStrip::kFloats>,
      FinishTile<IntegerStrip::kBytes>};
  alignas(64) int32_t tile[kIntegerTileRows * kPanelVectors * kLanes];
  const char* prefetch = strip.prefetch;
  for (int64_t first = 0; first < strip.row_count; first += kIntegerTileRows) {
    const int64_t left = strip.row_count - first;
    const uint8_t* rows[kIntegerTileRows];
    for (int row = 0; row < kIntegerTileRows; ++row) {
      rows[row] = strip.rows[first + (row < left ? row : 0)];
    }
    SumTile<kAdd, kVectors>(strip, rows, prefetch, tile);
    kFinish[strip.result](strip, tile, first, left < kIntegerTileRows ? left : kIntegerTileRows);
  }
}

}  // namespace

constinit const IntegerGemmKernels kIntegerGemmKernels{
    kIntegerTileRows,
    MultiplyStrip<AddProductsOfHalves>,
#ifdef INFINI_HAS_BYTE_PRODUCTS
    MultiplyStrip<AddProductsOfBytes>,
#else
    nullptr,
#endif
    HWY_ARCH_ARM_A64 != 0,
};

}  // namespace infini::cpu::INFINI_ISA
