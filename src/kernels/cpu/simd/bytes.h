// Quantised values between memory, where they are bytes, and float lanes.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

using ByteTag = hn::Rebind<uint8_t, Tag>;

INFINI_INLINE IntVector LoadBytes(const uint8_t* source, Whole) {
  return hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), source));
}

INFINI_INLINE IntVector LoadBytes(const uint8_t* source, Part part) {
#if HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(IntTag(),
                       hn::MaskedLoad(hn::FirstN(ByteTag(), part.lanes), ByteTag(), source));
#else
  uint8_t lanes[kLanes] = {};
  CopyLanes(source, lanes, part);
  return LoadBytes(lanes, Whole{});
#endif
}

// These keep the lowest byte of each lane.
INFINI_INLINE void StoreBytes(IntVector x, uint8_t* target, Whole) {
#if HWY_TARGET <= HWY_AVX3
  _mm512_mask_cvtepi32_storeu_epi8(target, 0xffff, x.raw);
#else
  hn::StoreU(hn::DemoteTo(ByteTag(), hn::And(x, hn::Set(IntTag(), 0xff))), ByteTag(), target);
#endif
}

INFINI_INLINE void StoreBytes(IntVector x, uint8_t* target, Part part) {
#if HWY_TARGET <= HWY_AVX3
  _mm512_mask_cvtepi32_storeu_epi8(target, hn::FirstN(kTag, part.lanes).raw, x.raw);
#else
  uint8_t lanes[kLanes];
  StoreBytes(x, lanes, Whole{});
  CopyLanes(lanes, target, part);
#endif
}

// A signed byte with its top bit flipped is an unsigned one that is 128 higher.
class Decoder {
 public:
  INFINI_INLINE explicit Decoder(QuantizationParameters quantization)
      : flip_(hn::Set(IntTag(), quantization.is_signed ? 128 : 0)),
        zero_(Splat(quantization.zero + (quantization.is_signed ? 128.0F : 0.0F))),
        scale_(Splat(quantization.scale)) {}

  INFINI_INLINE Vector operator()(IntVector bytes) const {
    return hn::Mul(hn::Sub(hn::ConvertTo(kTag, hn::Xor(bytes, flip_)), zero_), scale_);
  }

 private:
  IntVector flip_;
  Vector zero_;
  Vector scale_;
};

// For values that are already divided by the scale. It saturates, with NaN as 0.
class Encoder {
 public:
  INFINI_INLINE explicit Encoder(QuantizationParameters quantization, Bounds bounds = kUnbounded)
      : zero_(hn::Set(IntTag(), static_cast<int32_t>(quantization.zero))) {
    const float lowest = (quantization.is_signed ? -128.0F : 0.0F) - quantization.zero;
    low_ = Clamp(Splat(bounds.low), lowest, lowest + 255);
    high_ = Clamp(Splat(bounds.high), lowest, lowest + 255);
  }

  INFINI_INLINE IntVector operator()(Vector steps) const {
    const Vector bounded = AtMost(AtLeast(steps, low_), high_);
    const auto is_number = hn::Eq(steps, steps);
#if HWY_TARGET <= HWY_AVX3
    const __m512i whole = _mm512_maskz_cvtps_epi32(is_number.raw, bounded.raw);
    return IntVector{_mm512_maskz_add_epi32(is_number.raw, whole, zero_.raw)};
#else
    // Adding this rounds to an integer, which is left in the low bits.
    const Vector rounder = Splat(0x1.8p23F);
    const IntVector whole = hn::Add(hn::BitCast(IntTag(), hn::Add(bounded, rounder)),
                                    hn::Sub(zero_, hn::BitCast(IntTag(), rounder)));
    return hn::IfThenElseZero(hn::RebindMask(IntTag(), is_number), whole);
#endif
  }

 private:
  IntVector zero_;
  Vector low_;
  Vector high_;
};

}  // namespace infini::cpu::INFINI_ISA
