// Conversions by the rules of the cast operator. A pair of types that is not here goes by way of
// int32, float32 or float64.
#include "kernels/cpu/simd/maps.h"

namespace infini::cpu::INFINI_ISA {
namespace {

template <typename From, typename To>
To Converted(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return static_cast<To>(x != Bool{} ? 1 : 0);
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(x != 0);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To kLowest = hwy::LimitsMin<To>();
    constexpr To kHighest = hwy::LimitsMax<To>();
    // The highest integer may round up to a float that is out of range.
    const bool is_too_high = x >= static_cast<From>(kHighest);
    const From number = (IsNumber(x) & !is_too_high) ? x : 0;
    const From bounded = number > static_cast<From>(kLowest) ? number : static_cast<From>(kLowest);
    return is_too_high ? kHighest : static_cast<To>(bounded);
  } else {
    return static_cast<To>(x);
  }
}

// An inexact result is the neighbour whose last bit is set, so it is never a tie of a narrower
// type. The low bits of a large integer are kept as one in the same way.
template <typename From>
float RoundedToOdd(From given) {
  if constexpr (std::is_integral_v<From>) {
    constexpr From kLostBits = 0x7ff;
    const bool is_large = __builtin_fabs(static_cast<double>(given)) >= 0x1p53;
    if (is_large && (given & kLostBits) != 0) given = (given & ~kLostBits) | (kLostBits + 1);
  }
  const auto x = static_cast<double>(given);
  const auto nearest = static_cast<float>(x);
  const uint32_t toward_zero =
      __builtin_bit_cast(uint32_t, nearest) - (__builtin_fabsf(nearest) > __builtin_fabs(x));
  return __builtin_bit_cast(float, toward_zero | (nearest != x));
}

// Floats within the range of int32 go by way of it, which takes fewer instructions.
template <typename To>
void CastFloatsToIntegers(const MapBlock& block) {
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* input = InputRow<float>(block, 0, row);
    To* output = OutputRow<To>(block, row);
    int64_t done = 0;
    for (; done + kLanes <= columns; done += kLanes) {
      const Vector x = Load(input + done);
      if (!hn::AllTrue(kTag, hn::Lt(hn::Abs(x), Splat(0x1p31F)))) break;
      if constexpr (sizeof(To) < sizeof(int32_t)) {
        const hn::Rebind<To, Tag> narrow;
        // Highway's own saturation to bytes fails for values from 2^15 on.
        const Vector bounded = Clamp(x, hwy::LimitsMin<To>(), hwy::LimitsMax<To>());
        hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(IntTag{}, bounded)), narrow, output + done);
      } else {
        INFINI_VECTORIZE
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          output[done + lane] = static_cast<int32_t>(input[done + lane]);
        }
      }
    }
    MapScalarRow<Converted<float, To>>(columns - done, output + done, input + done);
  }
}

// Integers wrap, so the sign matters only in the source of a conversion that widens.
template <typename From, typename To>
constexpr MapKernel CastKernel() {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    using Source =
        std::conditional_t<(sizeof(From) < sizeof(To)), From, std::make_unsigned_t<From>>;
    return MapScalars<Converted<Source, std::make_unsigned_t<To>>>;
  } else if constexpr (std::is_integral_v<From> && std::is_same_v<To, Bool>) {
    return MapScalars<Converted<std::make_unsigned_t<From>, Bool>>;
  } else if constexpr (std::is_same_v<From, float> && std::is_integral_v<To>) {
    return CastFloatsToIntegers<To>;
  } else {
    return MapScalars<Converted<From, To>>;
  }
}

template <typename From, typename... To>
constexpr void EnterCasts(MapTable& table) {
  (Enter<From, To>(table, "cast", CastKernel<From, To>()), ...);
}

INFINI_INLINE Vector Unchanged(Vector x) { return x; }

template <typename Half>
constexpr void EnterHalfCasts(MapTable& table) {
  Enter<Half, float>(table, "cast", MapVectors<Unchanged, 1, 0, Half, float>);
  Enter<float, Half>(table, "cast", MapVectors<Unchanged, 1, 0, float, Half>);
}

constexpr MapTable CastMaps() {
  MapTable table{};
  EnterCasts<Bool, Bool, int32_t, int64_t, float>(table);
  EnterCasts<int8_t, Bool, uint8_t, int32_t, float>(table);
  EnterCasts<uint8_t, Bool, int8_t, int32_t, float>(table);
  EnterCasts<int16_t, int32_t>(table);
  EnterCasts<uint16_t, int32_t>(table);
  EnterCasts<int32_t, Bool, int8_t, uint8_t, int16_t, uint16_t, uint32_t, int64_t, uint64_t, float,
             double>(table);
  EnterCasts<uint32_t, Bool, int32_t, int64_t, uint64_t, float, double>(table);
  EnterCasts<int64_t, Bool, int32_t, uint32_t, uint64_t, float, double>(table);
  EnterCasts<uint64_t, Bool, int32_t, uint32_t, int64_t, float, double>(table);
  EnterCasts<float, Bool, int8_t, uint8_t, int16_t, int32_t, int64_t, double>(table);
  EnterCasts<double, Bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t,
             float>(table);
  EnterHalfCasts<F16>(table);
  EnterHalfCasts<BF16>(table);
  Enter<double, float>(table, kRoundToOdd, MapScalars<RoundedToOdd<double>>);
  Enter<int64_t, float>(table, kRoundToOdd, MapScalars<RoundedToOdd<int64_t>>);
  Enter<uint64_t, float>(table, kRoundToOdd, MapScalars<RoundedToOdd<uint64_t>>);
  return table;
}

}  // namespace

constinit const MapTable kCastMaps = CastMaps();

}  // namespace infini::cpu::INFINI_ISA
