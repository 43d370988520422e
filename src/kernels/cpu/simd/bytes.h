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
  INFINI_INLINE explicit Decoder(Coding coding)
      : flip_(hn::Set(IntTag(), coding.is_signed ? 128 : 0)),
        zero_(Splat(coding.zero + (coding.is_signed ? 128.0F : 0.0F))),
        scale_(Splat(coding.scale)) {}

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
  INFINI_INLINE explicit Encoder(Coding coding)
      : zero_(Splat(coding.zero)),
        low_(Splat(coding.is_signed ? -128 : 0)),
        high_(Splat(coding.is_signed ? 127 : 255)) {}

  INFINI_INLINE IntVector operator()(Vector steps) const {
    const Vector bounded = AtMost(AtLeast(hn::Add(hn::Round(steps), zero_), low_), high_);
#if HWY_TARGET <= HWY_AVX3
    return IntVector{
        _mm512_maskz_cvttps_epi32(0xffff, bounded.raw)};  // NaN gives a lowest byte of 0.
#else
    return hn::ConvertTo(IntTag(), hn::IfThenElseZero(hn::Eq(bounded, bounded), bounded));
#endif
  }

 private:
  Vector zero_;
  Vector low_;
  Vector high_;
};

}  // namespace infini::cpu::INFINI_ISA
