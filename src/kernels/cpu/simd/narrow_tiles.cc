// The tiles whose words hold several values.
#include "kernels/cpu/simd/amx.h"
#include "kernels/cpu/simd/i8mm.h"
#include "kernels/cpu/simd/steps.h"
#include "kernels/cpu/simd/tile_results.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// Out of line and apart from the epilogue, which all these tiles share.
template <typename Step, int kRows, int kVectors>
__attribute__((noinline)) const char* SumTile(const GemmStrip& strip, int64_t first_row,
                                              int64_t /*row_count*/, const char* prefetch,
                                              const float* starts, float* sums) {
  const float* const* rows = strip.rows + first_row;
  Tile<Step, kRows, kVectors> tile;
  tile.ForEach([&](Vector& sum, int, int64_t column, auto)
                   INFINI_INLINE_LAMBDA { sum = Load(starts + column); });
  tile.AddProducts(strip, rows, prefetch);
  if constexpr (Step::kSaturatingWords > 0) tile.AddCorrections(strip.corrections, rows);
  tile.Write(sums, kPanelWidth);
  return prefetch;
}

template <typename Step, int kRows, int kVectors>
struct IntegerStrip {
  static void Compute(const GemmStrip& strip) {
    ComputeFromIntegers(strip, {SumTile<Step, kRows, kVectors>, kRows});
  }
};

template <typename Step, int kRows, int kVectors>
struct RealStrip {
  static void Compute(const GemmStrip& strip) {
    ComputeFromFloats(strip, {SumTile<Step, kRows, kVectors>, kRows});
  }
};

#if HWY_TARGET <= HWY_AVX3
// Pitches count words.
template <Factors kFactors>
struct AmxUnit {
  static void Configure() {
    struct alignas(64) Configuration {
      uint8_t palette[16] = {1};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }

  template <int kRegister>
  static INFINI_INLINE void Load(const float* source, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2"
                 :
                 : "r"(source), "r"(pitch), "i"(kRegister)
                 : "memory");
  }

  template <int kRegister>
  static INFINI_INLINE void Store(float* target, int64_t pitch) {  // NOLINT(*-non-const-parameter)
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
                 :
                 : "r"(target), "r"(pitch), "i"(kRegister)
                 : "memory");
  }

  template <int kSum, int kA, int kB>
  static INFINI_INLINE void Multiply() {
    if constexpr (kFactors == Factors::kBFloat16) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSum), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSum), "i"(kA), "i"(kB));
    }
  }
};

// The unit is set up for each strip, since other code on this thread may use it in its own way.
template <Factors kFactors>
void ComputeOnAmx(const GemmStrip& strip) {
  using Amx = AmxTile<AmxUnit<kFactors>>;
  static_assert(Amx::kSumsPitch == kPanelWidth);
  AmxUnit<kFactors>::Configure();
  (kFactors == Factors::kBFloat16 ? ComputeFromFloats : ComputeFromIntegers)(
      strip, {Amx::Sum, Amx::kSide});
  asm volatile("tilerelease");
}

// It deals out its rows itself, so it passes for a tile of one row.
template <Factors kFactors>
constexpr GemmTile AmxDescriptor(Extension extension) {
  GemmTile tile{"amx", kFactors, extension, kFactors == Factors::kBFloat16};
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    tile.rows[vector] = 1;
    tile.strips[vector][0] = ComputeOnAmx<kFactors>;
  }
  return tile;
}
#endif

// With AVX-512, two instructions for int16 take as long as the two FMAs that they replace.
constexpr bool kMaddBeatsFloat32 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4;

constexpr GemmTile kTiles[] = {
    WithStrips<MaddHalves, IntegerStrip>(
        {"madd", Factors::kInt16, Extension::kNone, kMaddBeatsFloat32}),
#if HWY_TARGET <= HWY_AVX2
    WithStrips<MaddBytes, IntegerStrip>({"maddubs", Factors::kUInt8ByInt8, Extension::kNone}),
#endif
#if HWY_TARGET <= HWY_AVX3
    WithStrips<VnniHalves, IntegerStrip>({"vnni", Factors::kInt16, Extension::kAvx512Vnni, true}),
    WithStrips<VnniBytes, IntegerStrip>({"vnni", Factors::kUInt8ByInt8, Extension::kAvx512Vnni}),
    WithStrips<BFloat16Dot, RealStrip>({"dot", Factors::kBFloat16, Extension::kAvx512Bf16, true}),
    AmxDescriptor<Factors::kUInt8ByInt8>(Extension::kAmxInt8),
    AmxDescriptor<Factors::kBFloat16>(Extension::kAmxBf16),
#elif HWY_TARGET == HWY_AVX2
    WithStrips<MaddTwoWords, IntegerStrip>({"maddubs", Factors::kUInt8ByInt8, Extension::kNone}),
    WithStrips<VnniHalves, IntegerStrip>({"vnni", Factors::kInt16, Extension::kAvxVnni, true}),
    WithStrips<VnniBytes, IntegerStrip>({"vnni", Factors::kUInt8ByInt8, Extension::kAvxVnni}),
#elif defined(INFINI_ARM_EXTENSIONS)
    WithStrips<ByteDot, IntegerStrip>({"dot", Factors::kInt8, Extension::kArmDot}),
    WithStrips<PlainStep, I8mmStrip>({"i8mm", Factors::kInt8, Extension::kArmI8mm}),
    WithStrips<BFloat16Dot, RealStrip>({"dot", Factors::kBFloat16, Extension::kArmBf16, true}),
#endif
};

}  // namespace

constinit const GemmTile kChosenRowsTile =
    WithStrips<PlainStep, RealStrip>({"fma", Factors::kFloat32, Extension::kNone});
constinit const TileList kNarrowTiles{kTiles, sizeof(kTiles) / sizeof(kTiles[0])};

}  // namespace infini::cpu::INFINI_ISA
