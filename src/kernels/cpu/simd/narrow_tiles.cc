// The tiles whose words hold several values. Extensions are written in assembly, so that nothing
// else in this build needs them.
#include "kernels/cpu/simd/amx.h"
#include "kernels/cpu/simd/i8mm.h"
#include "kernels/cpu/simd/tile.h"
#include "kernels/cpu/simd/tile_results.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// A step that is one instruction.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define INFINI_STEP(Name, instruction, kind)                           \
  struct Name : PlainStep {                                            \
    static INFINI_INLINE void Add(Vector& sum, Vector a, Vector b) {   \
      asm(instruction : "+" kind(sum.raw) : kind(a.raw), kind(b.raw)); \
    }                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if HWY_TARGET <= HWY_AVX3
INFINI_STEP(VnniBytes, "vpdpbusd %2, %1, %0", "v");
INFINI_STEP(VnniHalves, "vpdpwssd %2, %1, %0", "v");
INFINI_STEP(BFloat16Dot, "vdpbf16ps %2, %1, %0", "v");
#elif HWY_TARGET == HWY_AVX2
INFINI_STEP(VnniBytes, "%{vex%} vpdpbusd %2, %1, %0", "x");
INFINI_STEP(VnniHalves, "%{vex%} vpdpwssd %2, %1, %0", "x");
#elif defined(INFINI_ARM_EXTENSIONS)
INFINI_STEP(ByteDot, INFINI_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b", "w");
INFINI_STEP(BFloat16Dot, INFINI_ARM_EXTENSIONS "bfdot %0.4s, %1.8h, %2.8h", "w");
#endif

#if HWY_TARGET <= HWY_AVX2
// In one piece, or the compiler starts on more products than it has registers for.
struct MaddHalves : PlainStep {
  static INFINI_INLINE void Add(Vector& sum, Vector a, Vector b) {
    Vector products;
    asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
  }
};

struct MaddBytes : PlainStep {
  static constexpr int kRows = kHas32Registers ? 6 : 5;
  static constexpr int kSaturatingWords = 1;

  static INFINI_INLINE void Add(Vector& sum, Vector a, Vector b) {
    Vector products;
    asm("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw), "v"(hn::Set(IntTag(), 0x00010001).raw));
  }
};

#if HWY_TARGET == HWY_AVX2
// It widens once for two words, which saves a quarter of the multiplications.
struct MaddTwoWords : MaddBytes {
  static constexpr int kRows = 4;
  static constexpr int kNarrowRows = 5;
  static constexpr int kSaturatingWords = 2;
  // In memory, for want of a register.
  alignas(32) static constexpr int16_t kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

  static INFINI_INLINE void AddTwo(Vector& sum, Vector a0, Vector b0, Vector a1, Vector b1) {
    Vector first;
    Vector second;
    asm("vpmaddubsw %4, %3, %1\n vpmaddubsw %6, %5, %2\n vpaddw %2, %1, %1\n"
        "vpmaddwd %7, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(b0.raw), "v"(a1.raw), "v"(b1.raw), "m"(kOnes));
  }
};
#endif
#else
struct MaddHalves : PlainStep {
  static constexpr int kRows = kHas32Registers ? 5 : 4;

  static INFINI_INLINE void Add(Vector& sum, Vector a, Vector b) {
    const IntVector products = SumOfProducts(hn::BitCast(IntTag(), a), hn::BitCast(IntTag(), b));
    sum = hn::BitCast(kTag, hn::Add(hn::BitCast(IntTag(), sum), products));
  }

  static INFINI_INLINE IntVector SumOfProducts(IntVector a, IntVector b) {
#if HWY_TARGET == HWY_SSE4
    return IntVector{_mm_madd_epi16(a.raw, b.raw)};
#elif defined(INFINI_ARM_EXTENSIONS)
    const int16x8_t x = vreinterpretq_s16_s32(a.raw);
    const int16x8_t y = vreinterpretq_s16_s32(b.raw);
    return IntVector(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
    const auto low = [](IntVector x)
                         INFINI_INLINE_LAMBDA { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
    return hn::Add(hn::Mul(low(a), low(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b)));
#endif
  }
};
#endif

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
