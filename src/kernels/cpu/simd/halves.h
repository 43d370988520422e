// Loads and stores of float16 and bfloat16, which are float32 in registers. Narrowing rounds to
// nearest even, and NaN and infinities survive both ways.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

struct F16 {
  uint16_t bits;
};
struct BF16 {
  uint16_t bits;
};

// The entries of a ByType table: Kernel<float>, Kernel<F16> and Kernel<BF16>.
#define INFINI_BY_TYPE(Kernel, ...)                                                  \
  {Kernel<float __VA_OPT__(, ) __VA_ARGS__>, Kernel<F16 __VA_OPT__(, ) __VA_ARGS__>, \
   Kernel<BF16 __VA_OPT__(, ) __VA_ARGS__>}

inline constexpr hn::Rebind<uint16_t, Tag> kWordTag;

INFINI_INLINE IntVector Integers(int32_t value) { return hn::Set(IntTag{}, value); }
INFINI_INLINE IntVector BitsOf(Vector x) { return hn::BitCast(IntTag{}, x); }

INFINI_INLINE IntVector LoadWords(const void* source) {
  return hn::PromoteTo(IntTag{}, hn::LoadU(kWordTag, static_cast<const uint16_t*>(source)));
}

INFINI_INLINE void StoreWords(IntVector words, void* target) {
  hn::StoreU(hn::DemoteTo(kWordTag, words), kWordTag, static_cast<uint16_t*>(target));
}

template <int kBits>
INFINI_INLINE IntVector ShiftRightUnsigned(IntVector x) {
  return hn::BitCast(IntTag{}, hn::ShiftRight<kBits>(hn::BitCast(hn::RebindToUnsigned<Tag>{}, x)));
}

// x / 2^kBits, with ties to even.
template <int kBits>
INFINI_INLINE IntVector ShiftRightRounding(IntVector x) {
  const IntVector is_odd = hn::And(ShiftRightUnsigned<kBits>(x), Integers(1));
  return ShiftRightUnsigned<kBits>(hn::Add(hn::Add(x, Integers((1 << (kBits - 1)) - 1)), is_odd));
}

INFINI_INLINE IntVector WhereNumber(Vector x, IntVector words, int32_t nan) {
  return hn::IfThenElse(hn::RebindMask(IntTag{}, hn::Eq(x, x)), words, Integers(nan));
}

INFINI_INLINE Vector Load(const BF16* source, Whole = {}) {
  return hn::BitCast(kTag, hn::ShiftLeft<16>(LoadWords(source)));
}

INFINI_INLINE void Store(Vector x, BF16* target, Whole = {}) {
  StoreWords(WhereNumber(x, ShiftRightRounding<16>(BitsOf(x)), 0x7fc0), target);
}

#if HWY_TARGET <= HWY_AVX2 || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)

inline constexpr hn::Rebind<hwy::float16_t, Tag> kHalfTag;

INFINI_INLINE Vector Load(const F16* source, Whole = {}) {
  return hn::PromoteTo(kTag, hn::BitCast(kHalfTag, hn::LoadU(kWordTag, &source->bits)));
}

INFINI_INLINE void Store(Vector x, F16* target, Whole = {}) {
  hn::StoreU(hn::BitCast(kWordTag, hn::DemoteTo(kHalfTag, x)), kWordTag, &target->bits);
}

#else  // Highway's own emulation truncates, and loses infinities and NaN.

inline constexpr int32_t kExponentGap = (127 - 15) << 23;

INFINI_INLINE Vector Load(const F16* source, Whole = {}) {
  const IntVector words = LoadWords(source);
  const IntVector magnitude = hn::And(words, Integers(0x7fff));
  const IntVector gap = hn::IfThenElse(hn::Lt(magnitude, Integers(0x7c00)), Integers(kExponentGap),
                                       Integers(2 * kExponentGap));
  const IntVector subnormal = BitsOf(hn::Mul(hn::ConvertTo(kTag, magnitude), Splat(0x1p-24F)));
  const IntVector bits = hn::IfThenElse(hn::Lt(magnitude, Integers(0x400)), subnormal,
                                        hn::Add(hn::ShiftLeft<13>(magnitude), gap));
  return hn::BitCast(kTag, hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(words, magnitude))));
}

INFINI_INLINE void Store(Vector x, F16* target, Whole = {}) {
  const Vector magnitude = hn::Abs(x);
  const IntVector normal = hn::Min(
      ShiftRightRounding<13>(hn::Sub(BitsOf(magnitude), Integers(kExponentGap))), Integers(0x7c00));
  // The last bit of 0.5 is worth the smallest subnormal, so the addition does the rounding.
  const IntVector subnormal = hn::Sub(BitsOf(hn::Add(magnitude, Splat(0.5F))), BitsOf(Splat(0.5F)));
  const auto is_subnormal = hn::RebindMask(IntTag{}, hn::Lt(magnitude, Splat(0x1p-14F)));
  const IntVector words = WhereNumber(x, hn::IfThenElse(is_subnormal, subnormal, normal), 0x7e00);
  const IntVector sign = hn::And(ShiftRightUnsigned<16>(BitsOf(x)), Integers(0x8000));
  StoreWords(hn::Or(words, sign), target);
}

#endif

template <typename Half>
  requires(sizeof(Half) == 2)
INFINI_INLINE Vector Load(const Half* source, Part part) {
  Half lanes[kLanes] = {};
  __builtin_memcpy(lanes, source, part.lanes * sizeof(Half));
  return Load(lanes);
}

template <typename Half>
  requires(sizeof(Half) == 2)
INFINI_INLINE void Store(Vector x, Half* target, Part part) {
  Half lanes[kLanes];
  Store(x, lanes);
  __builtin_memcpy(target, lanes, part.lanes * sizeof(Half));
}

INFINI_INLINE Vector LoadAs(FloatType type, const void* data, int64_t index) {
  if (type == kBFloat16) return Load(static_cast<const BF16*>(data) + index);
  if (type == kFloat16) return Load(static_cast<const F16*>(data) + index);
  return Load(static_cast<const float*>(data) + index);
}

}  // namespace infini::cpu::INFINI_ISA
