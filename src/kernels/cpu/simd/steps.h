// The steps that add the products of words which hold several values. Extensions are written in
// assembly, so that nothing else in this build needs them.
#pragma once

#include "kernels/cpu/simd/tile.h"

namespace infini::cpu::INFINI_ISA {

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

}  // namespace infini::cpu::INFINI_ISA
