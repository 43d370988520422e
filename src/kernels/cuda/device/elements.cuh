// Loading, converting and storing elements. Conversions are those of the cast operator.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cuda/device/threads.cuh"

namespace infini::cuda {

using Half = __half;
using BFloat = __nv_bfloat16;

struct Bool {
  std::uint8_t byte;
};

// An element whose type is known only at run time, as a double, an int64 or a uint64.
template <typename Wide>
struct Any {
  Wide value;
};

template <typename T>
inline constexpr bool kIsAny = false;
template <typename Wide>
inline constexpr bool kIsAny<Any<Wide>> = true;

template <typename T>
inline constexpr int kLanesOf = kIsAny<T> ? 1 : kPackBytes / static_cast<int>(sizeof(T));

// The type that an element is computed in.
template <typename T>
INFINI_DEVICE T Widen(T element) {
  return element;
}
INFINI_DEVICE float Widen(Half element) { return __half2float(element); }
INFINI_DEVICE float Widen(BFloat element) { return __bfloat162float(element); }
INFINI_DEVICE int Widen(Bool element) { return element.byte != 0 ? 1 : 0; }
template <typename Wide>
INFINI_DEVICE Wide Widen(Any<Wide> element) {
  return element.value;
}

template <typename T>
using WideOf = decltype(Widen(T{}));

// An int64 may not fit a double. Its lost bits are kept as one, so that a value just past a tie of
// a narrower type does not become that tie.
template <typename Wide>
INFINI_DEVICE double ForRoundingAgain(Wide value) {
  if constexpr (std::is_integral_v<Wide>) {
    constexpr Wide kLostBits = 0x7ff;
    const bool is_large = fabs(static_cast<double>(value)) >= 0x1p53;
    if (is_large && (value & kLostBits) != 0) value = (value & ~kLostBits) | (kLostBits + 1);
  }
  return static_cast<double>(value);
}

template <typename Wide>
INFINI_DEVICE bool IsNan(Wide value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <typename T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <typename T>
inline constexpr T kHighest = std::numeric_limits<T>::max();

template <typename T, typename Wide>
INFINI_DEVICE T Narrow(Wide value) {
  constexpr bool kIsFloat32 = std::is_same_v<Wide, float>;
  if constexpr (kIsAny<T>) {
    return {static_cast<WideOf<T>>(value)};
  } else if constexpr (std::is_same_v<T, Bool>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (std::is_same_v<T, Half>) {
    return kIsFloat32 ? __float2half_rn(value) : __double2half(ForRoundingAgain(value));
  } else if constexpr (std::is_same_v<T, BFloat>) {
    return kIsFloat32 ? __float2bfloat16_rn(value) : __double2bfloat16(ForRoundingAgain(value));
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Wide>) {
    if (IsNan(value)) return 0;
    if (value <= static_cast<Wide>(kLowest<T>)) return kLowest<T>;
    return value >= static_cast<Wide>(kHighest<T>) ? kHighest<T> : static_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

// Calls visit(T{}) with the type of an element.
template <typename Visit>
INFINI_DEVICE auto WithElementType(DataType type, Visit visit) {
  switch (type) {
    case DataType::kInt8: return visit(std::int8_t{});
    case DataType::kInt16: return visit(std::int16_t{});
    case DataType::kInt32: return visit(std::int32_t{});
    case DataType::kInt64: return visit(std::int64_t{});
    case DataType::kUInt8: return visit(std::uint8_t{});
    case DataType::kUInt16: return visit(std::uint16_t{});
    case DataType::kUInt32: return visit(std::uint32_t{});
    case DataType::kUInt64: return visit(std::uint64_t{});
    case DataType::kFloat16: return visit(Half{});
    case DataType::kBFloat16: return visit(BFloat{});
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
    default: return visit(Bool{});
  }
}

// These two serve every type. The switch is too long to repeat at each use.
template <typename Wide>
__device__ __noinline__ Wide LoadAs(Source source, int64_t offset) {
  return WithElementType(source.type, [&](auto type) {
    return static_cast<Wide>(Widen(static_cast<const decltype(type)*>(source.data)[offset]));
  });
}

template <typename Wide>
__device__ __noinline__ void StoreAs(Target target, int64_t offset, Wide value) {
  WithElementType(target.type, [&](auto type) {
    using T = decltype(type);
    static_cast<T*>(target.data)[offset] = Narrow<T>(value);
  });
}

template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes < kPackBytes ? sizeof(T) * kLanes : kPackBytes) Pack {
  T lanes[kLanes];
};

template <typename P>
INFINI_DEVICE bool IsAlignedFor(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % alignof(P) == 0;
}

// The lanes past `count` repeat the first.
template <typename T, int kLanes = kLanesOf<T>>
INFINI_DEVICE Pack<T, kLanes> LoadPack(Source source, int64_t offset, int64_t step, int count) {
  if constexpr (kIsAny<T>) {
    return {{{LoadAs<WideOf<T>>(source, offset)}}};
  } else {
    using Whole = Pack<T, kLanes>;
    const T* first = static_cast<const T*>(source.data) + offset;
    if (step == 1 && count == kLanes && IsAlignedFor<Whole>(first)) {
      return *reinterpret_cast<const Whole*>(first);
    }
    Whole pack;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      pack.lanes[lane] = first[lane < count ? lane * step : 0];
    }
    return pack;
  }
}

template <typename T>
INFINI_DEVICE WideOf<T> LoadOne(Source source, int64_t offset) {
  return Widen(LoadPack<T, 1>(source, offset, 1, 1).lanes[0]);
}

template <typename T, int kLanes>
INFINI_DEVICE void StorePack(Target target, int64_t offset, int64_t step, int count,
                             const Pack<T, kLanes>& pack) {
  if constexpr (kIsAny<T>) {
    StoreAs(target, offset, pack.lanes[0].value);
  } else {
    T* first = static_cast<T*>(target.data) + offset;
    if (step == 1 && count == kLanes && IsAlignedFor<Pack<T, kLanes>>(first)) {
      *reinterpret_cast<Pack<T, kLanes>*>(first) = pack;
      return;
    }
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) first[lane * step] = pack.lanes[lane];
    }
  }
}

// The pack of function(a, b, ...) for the elements of each lane.
template <typename Function, typename T, int kLanes, typename... More>
INFINI_DEVICE auto EachLane(Function function, const Pack<T, kLanes>& first, const More&... more) {
  Pack<decltype(function(first.lanes[0], more.lanes[0]...)), kLanes> result;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    result.lanes[lane] = function(first.lanes[lane], more.lanes[lane]...);
  }
  return result;
}

template <typename T, int kLanes>
INFINI_DEVICE Pack<T, kLanes> Repeat(T value) {
  return EachLane([&](T) { return value; }, Pack<T, kLanes>{});
}

template <typename T, int kLanes>
INFINI_DEVICE auto WidenPack(const Pack<T, kLanes>& pack) {
  return EachLane([](T element) { return Widen(element); }, pack);
}

template <typename T, typename Wide, int kLanes>
INFINI_DEVICE Pack<T, kLanes> NarrowPack(const Pack<Wide, kLanes>& pack) {
  return EachLane([](Wide value) { return Narrow<T>(value); }, pack);
}

// The values as elements of type T would hold them.
template <typename T, typename Wide, int kLanes>
INFINI_DEVICE Pack<Wide, kLanes> RoundPack(const Pack<Wide, kLanes>& pack) {
  return WidenPack(NarrowPack<T>(pack));
}

// Of any tuned type.
template <int kLanes>
INFINI_DEVICE Pack<float, kLanes> LoadFloats(Source source, int64_t offset, int64_t step,
                                             int count) {
  if (source.type == DataType::kFloat32)
    return LoadPack<float, kLanes>(source, offset, step, count);
  if (source.type == DataType::kFloat16) {
    return WidenPack(LoadPack<Half, kLanes>(source, offset, step, count));
  }
  return WidenPack(LoadPack<BFloat, kLanes>(source, offset, step, count));
}

// NaN on either side gives NaN.
template <typename Wide>
INFINI_DEVICE Wide Maximum(Wide a, Wide b) {
  return IsNan(a) || a > b ? a : b;
}

template <typename Wide>
INFINI_DEVICE Wide Minimum(Wide a, Wide b) {
  return IsNan(a) || a < b ? a : b;
}

// Integers wrap around in this type, where signed overflow would be undefined.
template <typename Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;

template <typename Wide>
INFINI_DEVICE Wide Add(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}

template <typename Wide>
INFINI_DEVICE Wide Subtract(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) - static_cast<Wrapping<Wide>>(b));
}

template <typename Wide>
INFINI_DEVICE Wide Multiply(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
}

// These choose a kernel on the host. Each calls visit(T{}).

template <typename Visit>
void WithTunedType(DataType type, const Visit& visit) {
  if (type == DataType::kFloat32) return visit(float{});
  return type == DataType::kFloat16 ? visit(Half{}) : visit(BFloat{});
}

template <typename Visit>
void WithAnyType(DataType type, const Visit& visit) {
  if (rt::IsFloat(type)) return visit(Any<double>{});
  return type == DataType::kUInt64 ? visit(Any<std::uint64_t>{}) : visit(Any<int64_t>{});
}

template <typename Visit>
void WithFastestType(DataType type, const Visit& visit) {
  return IsTuned(type) ? WithTunedType(type, visit) : WithAnyType(type, visit);
}

// An unsigned type of the element's size, for moving it unchanged.
template <typename Visit>
void WithWordType(DataType type, const Visit& visit) {
  switch (rt::SizeOf(type)) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

}  // namespace infini::cuda
