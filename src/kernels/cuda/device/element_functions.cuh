// The arithmetic of the elementwise operators, on packs.
#pragma once

#include "kernels/cuda/device/activation.cuh"

namespace infini::cuda {

struct OfOne {
  template <typename Wide, int kLanes>
  static INFINI_DEVICE Pack<Wide, kLanes> Apply(const MapFunction& call,
                                                const Pack<Wide, kLanes>& x) {
    if constexpr (std::is_floating_point_v<Wide>) {
      return Activate(call.activation, x);
    } else {
      return {{OfInteger(call.activation, x.lanes[0])}};
    }
  }

  // The host has brought the bounds of clamp within the type's range.
  template <typename Wide>
  static INFINI_DEVICE Wide OfInteger(const Activation& activation, Wide x) {
    switch (activation.function) {
      case Unary::abs: return x > 0 ? x : Subtract<Wide>(0, x);
      case Unary::neg: return Subtract<Wide>(0, x);
      case Unary::relu: return Maximum<Wide>(x, 0);
      default: return Minimum(Maximum(x, Narrow<Wide>(activation.p)), Narrow<Wide>(activation.q));
    }
  }
};

template <typename Wide>
INFINI_DEVICE Wide Divide(Wide a, Wide b, [[maybe_unused]] ops::Finding* error_flag) {
  if constexpr (std::is_integral_v<Wide>) {
    if (b == 0) Report(error_flag, 0, 0);
    if (b == 0) return 0;
    if (std::is_signed_v<Wide> && b == static_cast<Wide>(-1)) return Subtract<Wide>(0, a);
  }
  return a / b;
}

template <typename Wide>
INFINI_DEVICE Wide Power(Wide base, Wide exponent, [[maybe_unused]] ops::Finding* error_flag) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return pow(base, exponent);
  } else {
    if constexpr (std::is_signed_v<Wide>) {
      if (exponent < 0) base = Divide<Wide>(1, base, error_flag);
      if (exponent < 0) exponent = 2 - exponent % 2;  // Only the parity matters now.
    }
    Wide result = 1;
    for (; exponent > 0; exponent /= 2, base = Multiply(base, base)) {
      if (exponent % 2 == 1) result = Multiply(result, base);
    }
    return result;
  }
}

template <typename Wide>
INFINI_DEVICE Wide OfIntegers(MapKind kind, Wide a, Wide b, ops::Finding* error_flag) {
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  switch (kind) {
    case MapKind::kBitwiseAnd: return a & b;
    case MapKind::kBitwiseOr: return a | b;
    case MapKind::kBitwiseXor: return a ^ b;
    case MapKind::kShiftLeft: return right < 64 ? left << right : 0;
    case MapKind::kShiftRight: return right < 64 ? left >> right : 0;
    case MapKind::kRequireRange:
      if (static_cast<int64_t>(a) < 0 || a > b) Report(error_flag, a, b);
      return a;
    default: return Subtract(a, Multiply(Divide(a, b, error_flag), b));
  }
}

template <typename Wide>
__device__ __noinline__ Wide RareBinary(MapKind kind, Wide a, Wide b, ops::Finding* error_flag) {
  if (kind == MapKind::kPow) return Power(a, b, error_flag);
  Wide result;
  if constexpr (std::is_floating_point_v<Wide>) {
    result = fmod(a, b);
    if (kind == MapKind::kFlooredRemainder && result == 0) return b > 0 ? Wide(0) : -Wide(0);
  } else {
    result = OfIntegers(kind, a, b, error_flag);
  }
  const bool has_other_sign = result != 0 && (result > 0) != (b > 0);
  return kind == MapKind::kFlooredRemainder && has_other_sign ? result + b : result;
}

struct OfTwo {
  template <typename Wide, int kLanes>
  static INFINI_DEVICE Pack<Wide, kLanes> Apply(const MapFunction& call,
                                                const Pack<Wide, kLanes>& x,
                                                const Pack<Wide, kLanes>& y) {
    const auto each = [&](auto function) { return EachLane(function, x, y); };
    using Factor = std::conditional_t<std::is_integral_v<Wide>, int64_t, Wide>;
    const auto alpha = static_cast<Wide>(static_cast<Factor>(call.alpha));
    if constexpr (std::is_floating_point_v<Wide>) {
      if (call.kind == MapKind::kSwiglu) {
        return each([](Wide a, Wide gate) { return a * (gate / (1 + exp(-gate))); });
      }
    }
    switch (call.kind) {
      case MapKind::kAdd: return each([](Wide a, Wide b) { return Add(a, b); });
      case MapKind::kAddScaled:
        return each([&](Wide a, Wide b) { return Add(a, Multiply(alpha, b)); });
      case MapKind::kSubtract: return each([](Wide a, Wide b) { return Subtract(a, b); });
      case MapKind::kMultiply: return each([](Wide a, Wide b) { return Multiply(a, b); });
      case MapKind::kDivide:
        return each([&](Wide a, Wide b) { return Divide(a, b, call.error_flag); });
      case MapKind::kMaximum: return each([](Wide a, Wide b) { return Maximum(a, b); });
      case MapKind::kMinimum: return each([](Wide a, Wide b) { return Minimum(a, b); });
      default:
        return each([&](Wide a, Wide b) { return RareBinary(call.kind, a, b, call.error_flag); });
    }
  }
};

struct Comparison {
  template <typename Wide, int kLanes>
  static INFINI_DEVICE Pack<int, kLanes> Apply(const MapFunction& call, const Pack<Wide, kLanes>& x,
                                               const Pack<Wide, kLanes>& y) {
    const auto holds = [&](Wide a, Wide b) -> int {
      if (call.kind == MapKind::kEqual) return a == b;
      if (call.kind == MapKind::kNotEqual) return a != b;
      return call.kind == MapKind::kLess ? a < b : a <= b;
    };
    return EachLane(holds, x, y);
  }
};

template <typename Wide, int kLanes>
INFINI_DEVICE Pack<Wide, kLanes> Clamp(const Pack<Wide, kLanes>& x, const Pack<Wide, kLanes>& low,
                                       const Pack<Wide, kLanes>& high) {
  return EachLane([](Wide a, Wide b, Wide c) { return Minimum(Maximum(a, b), c); }, x, low, high);
}

}  // namespace infini::cuda
