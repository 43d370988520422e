#include "kernels/cuda/device/elementwise.h"

#include <utility>

#include "kernels/cuda/device/aligned.cuh"
#include "kernels/cuda/device/element_functions.cuh"

namespace infini::cuda {
namespace {

struct Unchanged {
  template <typename Values>
  static INFINI_DEVICE Values Apply(const MapCall&, const Values& x) {
    return x;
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
    return Clamp(x, y, z);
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
