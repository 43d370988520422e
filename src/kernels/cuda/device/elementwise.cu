#include "kernels/cuda/device/elementwise.h"

#include <utility>

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/aligned.cuh"

namespace infini::cuda {
namespace {

struct Unchanged {
  template <typename Values>
  static INFINI_DEVICE Values Apply(const MapCall&, const Values& x) {
    return x;
  }
};

struct OfOne {
  template <typename Wide, int kLanes>
  static INFINI_DEVICE Pack<Wide, kLanes> Apply(const MapCall& call, const Pack<Wide, kLanes>& x) {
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
  static INFINI_DEVICE Pack<Wide, kLanes> Apply(const MapCall& call, const Pack<Wide, kLanes>& x,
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
  static INFINI_DEVICE Pack<int, kLanes> Apply(const MapCall& call, const Pack<Wide, kLanes>& x,
                                               const Pack<Wide, kLanes>& y) {
    const auto holds = [&](Wide a, Wide b) -> int {
      if (call.kind == MapKind::kEqual) return a == b;
      if (call.kind == MapKind::kNotEqual) return a != b;
      return call.kind == MapKind::kLess ? a < b : a <= b;
    };
    return EachLane(holds, x, y);
  }
};

// The compiler cannot fuse these with a sum.
INFINI_DEVICE float RoundedProduct(float a, float b) { return __fmul_rn(a, b); }
INFINI_DEVICE double RoundedProduct(double a, double b) { return __dmul_rn(a, b); }

template <typename T>
struct OfThree {
  template <typename Wide, int kLanes>
  static INFINI_DEVICE Pack<Wide, kLanes> Apply(const MapCall& call, const Pack<Wide, kLanes>& x,
                                                const Pack<Wide, kLanes>& y,
                                                const Pack<Wide, kLanes>& z) {
    if constexpr (std::is_floating_point_v<Wide>) {
      if (call.kind == MapKind::kMultiplyAdd) {
        const auto product = [](Wide a, Wide b) { return RoundedProduct(a, b); };
        const Pack<Wide, kLanes> first = RoundPack<T>(EachLane(product, x, y));
        return Activate(call.activation, RoundPack<T>(EachLane(Sum{}, first, z)));
      }
    }
    return EachLane([](Wide a, Wide low, Wide high) { return Minimum(Maximum(a, low), high); }, x,
                    y, z);
  }
};

struct Epilogue {
  template <int kLanes>
  static INFINI_DEVICE Pack<float, kLanes> Apply(const MapCall& call,
                                                 const Pack<float, kLanes>& sums,
                                                 const Pack<float, kLanes>& biases,
                                                 const Pack<float, kLanes>& addends) {
    const auto alpha = static_cast<float>(call.alpha);
    const auto total = [=](float sum, float bias, float addend) {
      return sum + bias + alpha * addend;
    };
    return Activate(call.activation, EachLane(total, sums, biases, addends));
  }
};

struct Selection {
  template <typename Word, int kLanes>
  static INFINI_DEVICE Pack<Word, kLanes> Apply(const MapCall&, const Pack<int, kLanes>& flags,
                                                const Pack<Word, kLanes>& x,
                                                const Pack<Word, kLanes>& y) {
    return EachLane([](int flag, Word a, Word b) { return flag != 0 ? a : b; }, flags, x, y);
  }
};

template <typename Function, typename Out, typename... In>
struct Mapping {
  static constexpr int kInputs = sizeof...(In);
  static constexpr int kLanes = std::min({kLanesOf<Out>, kLanesOf<In>...});

  template <typename T>
  static INFINI_DEVICE Pack<T, kLanes> Load(const MapCall& call, const Place<kInputs + 1>& place,
                                            int input) {
    if (input > 0 && call.inputs[input].data == nullptr) return {};
    return LoadPack<T, kLanes>(call.inputs[input], place.offsets[input + 1],
                               call.walk.steps[input + 1], place.count);
  }

  static INFINI_DEVICE Pack<Out, kLanes> Compute(const MapCall& call,
                                                 const Pack<In, kLanes>&... packs) {
    return NarrowPack<Out>(Function::Apply(call, WidenPack(packs)...));
  }

  template <int... kInput>
  static INFINI_DEVICE void Run(const MapCall& call, int64_t index,
                                std::integer_sequence<int, kInput...>) {
    const Place<kInputs + 1> place = Locate<kInputs + 1>(call.walk, index);
    StorePack(call.output, place.offsets[0], call.walk.steps[0], place.count,
              Compute(call, Load<In>(call, place, kInput)...));
  }
};

template <typename Chosen>
__global__ void __launch_bounds__(kBlockSize) MapKernel(const MapCall call) {
  for (int64_t index = FirstThread(); index < call.walk.count; index += ThreadCount()) {
    Chosen::Run(call, index, std::make_integer_sequence<int, Chosen::kInputs>{});
  }
}

constexpr int kAlignedPacksPerThread = 2;

// For operands of one tuned type that are each a single run of whole, aligned packs.
template <typename T, bool kHasTwoInputs>
__global__ void __launch_bounds__(kBlockSize) AlignedMapKernel(const MapCall call) {
  constexpr int kPerBlock = kAlignedPacksPerThread * kBlockSize;
  const int64_t packs = call.walk.count;
  for (int64_t first = FirstBlock() * kPerBlock + ThreadInBlock(); first < packs;
       first += BlockCount() * kPerBlock) {
    Words x[kAlignedPacksPerThread] = {};
    [[maybe_unused]] Words y[kAlignedPacksPerThread] = {};
#pragma unroll
    for (int own = 0; own < kAlignedPacksPerThread; ++own) {
      const int64_t at = first + int64_t{own} * kBlockSize;
      if (at < packs) x[own] = WordsAt<T>(call.inputs[0], 0)[at];
      if (at < packs && kHasTwoInputs) y[own] = WordsAt<T>(call.inputs[1], 0)[at];
    }
#pragma unroll
    for (int own = 0; own < kAlignedPacksPerThread; ++own) {
      const int64_t at = first + int64_t{own} * kBlockSize;
      if (at >= packs) break;
      const FloatsOf<T> values = ToFloats<T>(x[own]);
      WordsAt<T>(call.output, 0)[at] =
          ToWords<T>(kHasTwoInputs ? OfTwo::Apply(call, values, ToFloats<T>(y[own]))
                                   : OfOne::Apply(call, values));
    }
  }
}

bool TryLaunchAlignedMap(const MapCall& call, void* stream) {
  const Walk& walk = call.walk;
  const DataType dtype = call.output.type;
  const auto suits = [&](int input) {
    const Source& source = call.inputs[input];
    return source.type == dtype && IsPackAligned(source.data) && walk.steps[input + 1] == 1;
  };
  const bool has_two = call.kind >= MapKind::kAdd && call.kind < MapKind::kEqual;
  if (!(has_two ? suits(1) : call.kind == MapKind::kActivation) || !suits(0) || !IsTuned(dtype) ||
      walk.rank != 1 || walk.run_length % LanesOf(dtype) != 0 || walk.steps[0] != 1 ||
      !IsPackAligned(call.output.data)) {
    return false;
  }
  WithTunedType(dtype, [&](auto type) {
    using T = decltype(type);
    Launch("the launch of the aligned elementwise kernel",
           has_two ? AlignedMapKernel<T, true> : AlignedMapKernel<T, false>,
           BlocksFor(walk.count, int64_t{kAlignedPacksPerThread} * kBlockSize), kBlockSize, call,
           stream);
  });
  return true;
}

template <typename Visit>
void WithCast(DataType from, DataType to, const Visit& visit) {
  if (!IsTuned(from) || !IsTuned(to)) {
    return WithAnyType(from,
                       [&](auto t) { visit(Mapping<Unchanged, decltype(t), decltype(t)>{}); });
  }
  WithTunedType(from, [&](auto in) {
    using In = decltype(in);
    WithTunedType(to, [&](auto out) { visit(Mapping<Unchanged, decltype(out), In>{}); });
  });
}

// Calls visit with the Mapping that serves the call.
template <typename Visit>
void WithMapping(const MapCall& call, const Visit& visit) {
  const MapKind kind = call.kind;
  const DataType first = call.inputs[0].type;
  if (kind == MapKind::kCast) return WithCast(first, call.output.type, visit);
  if (kind == MapKind::kEpilogue) {
    if (first != call.output.type) return visit(Mapping<Epilogue, Half, float, Half, Half>{});
    return WithTunedType(first, [&](auto type) {
      using T = decltype(type);
      visit(Mapping<Epilogue, T, T, T, T>{});
    });
  }
  if (kind == MapKind::kCopy || kind == MapKind::kWhere) {
    return WithWordType(call.output.type, [&](auto word) {
      using Word = decltype(word);
      if (kind == MapKind::kCopy) return visit(Mapping<Unchanged, Word, Word>{});
      visit(Mapping<Selection, Word, Bool, Word, Word>{});
    });
  }
  const auto with_type = [&](auto type) {
    using T = decltype(type);
    if (kind == MapKind::kActivation) return visit(Mapping<OfOne, T, T>{});
    if (kind < MapKind::kEqual) return visit(Mapping<OfTwo, T, T, T>{});
    if (kind >= MapKind::kMultiplyAdd) return visit(Mapping<OfThree<T>, T, T, T, T>{});
    visit(Mapping<Comparison, std::conditional_t<kIsAny<T>, T, Bool>, T, T>{});
  };
  const DataType second = kind == MapKind::kPow ? call.inputs[1].type : first;
  if (second == first) return WithFastestType(first, with_type);
  WithAnyType(rt::IsFloat(second) ? second : first, with_type);
}

}  // namespace

int MapLanes(const MapCall& call) {
  int lanes = 1;
  WithMapping(call, [&](auto chosen) { lanes = decltype(chosen)::kLanes; });
  return lanes;
}

void LaunchMap(const MapCall& call, void* stream) {
  if (TryLaunchAlignedMap(call, stream)) return;
  WithMapping(call, [&](auto chosen) {
    Launch("the launch of the elementwise kernel", MapKernel<decltype(chosen)>,
           BlocksFor(call.walk.count), kBlockSize, call, stream);
  });
}

}  // namespace infini::cuda
