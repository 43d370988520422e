// Quantised values between memory, where they are bytes, and float lanes.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

using ByteTag = hn::Rebind<uint8_t, Tag>;

INFINI_INLINE IntVector LoadIntegers(const int32_t* source, auto part) {
  return hn::BitCast(IntTag(), Load(reinterpret_cast<const float*>(source), part));
}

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

// Gives byte - zero, for a zero that is whole. Under the bits of 2^23, an unsigned byte is added to
// that float. A signed byte with its top bit flipped is an unsigned one that is 128 higher.
class Centerer {
 public:
  INFINI_INLINE Centerer(float zero, bool is_signed)
      : upper_bits_(hn::Set(IntTag(), 0x4b000000 | (is_signed ? 128 : 0))),
        zero_(Splat(0x1p23F + zero + (is_signed ? 128.0F : 0.0F))) {}

  INFINI_INLINE Vector operator()(IntVector bytes) const {
    return hn::Sub(hn::BitCast(kTag, hn::Xor(bytes, upper_bits_)), zero_);
  }

 private:
  IntVector upper_bits_;
  Vector zero_;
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

#if HWY_TARGET <= HWY_AVX2
#define INFINI_HAS_QUAD_ENCODER

// Gives an Encoder's bytes for four vectors at once, in half the instructions. The values must not
// be NaN, and must fit int32.
class QuadEncoder {
 public:
  using Tag = hn::Repartition<uint8_t, IntTag>;

  INFINI_INLINE QuadEncoder(QuantizationParameters quantization, const Encoder& encode) {
    const int offset = quantization.is_signed ? 128 : 0;
    const auto byte_for = [&](float steps) INFINI_INLINE_LAMBDA {
      return hn::Set(Tag(), static_cast<uint8_t>(hn::GetLane(encode(Splat(steps))) + offset));
    };
    zero_ = hn::Set(HalfTag(), static_cast<int16_t>(static_cast<int>(quantization.zero) + offset));
    low_ = byte_for(kUnbounded.low);
    high_ = byte_for(kUnbounded.high);
    flip_ = hn::Set(Tag(), static_cast<uint8_t>(offset));
  }

  // `steps` gives vector 0 to 3.
  INFINI_INLINE hn::Vec<Tag> operator()(const auto& steps) const {
#if HWY_TARGET <= HWY_AVX3
    const auto halves = [&](int first) INFINI_INLINE_LAMBDA {
      return _mm512_adds_epi16(
          _mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xffff, steps(first).raw),
                             _mm512_maskz_cvtps_epi32(0xffff, steps(first + 1).raw)),
          zero_.raw);
    };
    const hn::Vec<Tag> bytes{_mm512_maskz_permutexvar_epi32(
        0xffff, _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        _mm512_packus_epi16(halves(0), halves(2)))};
#else
    const auto halves = [&](int first) INFINI_INLINE_LAMBDA {
      return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(steps(first).raw),
                                                  _mm256_cvtps_epi32(steps(first + 1).raw)),
                               zero_.raw);
    };
    const hn::Vec<Tag> bytes{_mm256_permutevar8x32_epi32(
        _mm256_packus_epi16(halves(0), halves(2)), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#endif
    return hn::Xor(hn::Min(hn::Max(bytes, low_), high_), flip_);
  }

 private:
  using HalfTag = hn::Repartition<int16_t, IntTag>;

  hn::Vec<HalfTag> zero_;
  hn::Vec<Tag> low_;
  hn::Vec<Tag> high_;
  hn::Vec<Tag> flip_;
};
#endif

}  // namespace infini::cpu::INFINI_ISA
