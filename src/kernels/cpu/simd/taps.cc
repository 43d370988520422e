// Sums and maxima over lists of rows, and convolution with pixels in the lanes.
#include "kernels/cpu/simd/maps.h"

namespace infini::cpu::INFINI_ISA {
namespace {

enum class Tapping { kWeightedSum, kLargest, kFirst };

template <typename T>
constexpr T Lowest() {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(-__builtin_inf());
  } else {
    return std::is_signed_v<T> ? -128 : 0;
  }
}

// For kVectors vectors of one position.
template <Tapping kTapping, int kVectors, typename T, typename LoadVector, typename StoreVector>
INFINI_INLINE void CombineTaps(const TapBlock& block, const TapRange& range, const T* input,
                               T* output, const LoadVector& load, const StoreVector& store) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWords = hn::MaxLanes(tag);
  const auto for_each_vector = [](const auto& visit) INFINI_INLINE_LAMBDA {
    INFINI_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      visit(vector, vector * kWords);
    }
  };
  hn::Vec<decltype(tag)> totals[kVectors];
  for_each_vector([&](int vector, int64_t column) INFINI_INLINE_LAMBDA {
    totals[vector] = block.accumulates
                         ? load(output + column)
                         : hn::Set(tag, kTapping == Tapping::kLargest ? Lowest<T>() : 0);
  });
  for (const Tap *tap = block.taps + range.first, *end = tap + range.count; tap != end; ++tap) {
    const T* row = input + tap->index * block.input_pitch;
    for_each_vector([&](int vector, int64_t column) INFINI_INLINE_LAMBDA {
      const auto x = load(row + column);
      auto& total = totals[vector];
      if constexpr (kTapping == Tapping::kFirst) {
        total = x;
      } else if constexpr (kTapping == Tapping::kWeightedSum && std::is_same_v<T, float>) {
        total = hn::MulAdd(x, Splat(static_cast<float>(tap->weight)), total);
      } else if constexpr (kTapping == Tapping::kWeightedSum) {
        // Not fused, since integer images are interpolated in float64 and may land on ties.
        total = hn::Add(total, hn::Mul(x, hn::Set(tag, tap->weight)));
      } else if constexpr (std::is_same_v<T, float>) {
        total = Maximum(total, x);
      } else if constexpr (std::is_same_v<T, double>) {
        total = hn::IfThenElse(hn::AndNot(hn::Gt(total, x), hn::Eq(total, total)), x, total);
      } else {
        total = hn::Max(total, x);
      }
    });
  }
  for_each_vector([&](int vector, int64_t column) INFINI_INLINE_LAMBDA {
    if constexpr (kTapping == Tapping::kWeightedSum) {
      if (range.divisor != 1)
        totals[vector] = hn::Div(totals[vector], hn::Set(tag, static_cast<T>(range.divisor)));
    }
    store(totals[vector], output + column);
  });
}

// For the last `count` elements of a row, which are fewer than a vector.
template <Tapping kTapping, typename T>
INFINI_INLINE void CombineTapsOfPart(const TapBlock& block, const TapRange& range, const T* input,
                                     T* output, int64_t count) {
  const hn::ScalableTag<T> tag;
  const auto load = [&](const T* source) INFINI_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, float>) {
      return Load(source, Part{count});
    } else {
      T lanes[hn::MaxLanes(tag)] = {};
      __builtin_memcpy(lanes, source, count * sizeof(T));
      return hn::LoadU(tag, lanes);
    }
  };
  const auto store = [&](auto x, T* target) INFINI_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, float>) {
      Store(x, target, Part{count});
    } else {
      T lanes[hn::MaxLanes(tag)];
      hn::StoreU(x, tag, lanes);
      __builtin_memcpy(target, lanes, count * sizeof(T));
    }
  };
  CombineTaps<kTapping, 1>(block, range, input, output, load, store);
}

template <Tapping kTapping, typename T>
void ApplyTaps(const TapBlock& shared) {
  const TapBlock block = shared;  // A copy, which stores to the output cannot alias.
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWords = hn::MaxLanes(tag);
  const auto load = [&](const T* source) INFINI_INLINE_LAMBDA { return hn::LoadU(tag, source); };
  const auto store = [&](auto x, T* target) INFINI_INLINE_LAMBDA { hn::StoreU(x, tag, target); };
  const auto* input = static_cast<const T*>(block.input);
  // The last vector steps back to end with the row, where computing twice does no harm.
  const bool steps_back = block.columns >= kWords && !block.accumulates;
  for (int64_t position = 0; position < block.positions; ++position) {
    const TapRange range = block.ranges[position];
    T* output = static_cast<T*>(block.output) + position * block.output_pitch;
    int64_t done = 0;
    for (; done + 4 * kWords <= block.columns; done += 4 * kWords) {
      CombineTaps<kTapping, 4>(block, range, input + done, output + done, load, store);
    }
    for (; done + (steps_back ? 1 : kWords) <= block.columns; done += kWords) {
      const int64_t column = HWY_MIN(done, block.columns - kWords);
      CombineTaps<kTapping, 1>(block, range, input + column, output + column, load, store);
    }
    if (done < block.columns)
      CombineTapsOfPart<kTapping>(block, range, input + done, output + done, block.columns - done);
  }
}

template <int kPlanes, int kVectors>
void ConvolvePlanes(const PlanarBlock& shared, int64_t first_plane) {
  static_assert(kVectors * kLanes <= kPlanarSlack);
  const PlanarBlock block = shared;
  const float* weights = block.weights + first_plane * block.depth;
  for (int64_t pixel = 0; pixel < block.pixels; pixel += kVectors * kLanes) {
    Vector sums[kPlanes * kVectors];
    INFINI_UNROLL
    for (Vector& sum : sums) {
      sum = Zeros();
    }
    for (int64_t k = 0; k < block.depth; ++k) {
      const float* source = block.input + block.offsets[k] + pixel;
      Vector inputs[kVectors];
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        inputs[vector] = Load(source + vector * kLanes);
      }
      INFINI_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane) {
        const Vector weight = Splat(weights[plane * block.depth + k]);
        INFINI_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          Accumulate(sums[plane * kVectors + vector], weight, inputs[vector]);
        }
      }
    }
    INFINI_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      const Vector bias = Splat(block.bias != nullptr ? block.bias[first_plane + plane] : 0.0F);
      float* target = block.output + (first_plane + plane) * block.output_pitch + pixel;
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const Vector sum = hn::Add(sums[plane * kVectors + vector], bias);
        Store(Clamp(sum, block.bounds.low, block.bounds.high), target + vector * kLanes);
      }
    }
  }
}

void ConvolvePlanar(const PlanarBlock& block) {
  int64_t plane = 0;
  for (; plane + 4 <= block.planes; plane += 4) {
    ConvolvePlanes<4, 3>(block, plane);
  }
  if (block.planes - plane == 3) ConvolvePlanes<3, 3>(block, plane);
  if (block.planes - plane == 2) ConvolvePlanes<2, 4>(block, plane);
  if (block.planes - plane == 1) ConvolvePlanes<1, 6>(block, plane);
}

template <Tapping kTapping, typename... T>
constexpr void EnterTaps(TapKernel* by_type) {
  ((by_type[static_cast<int>(TypeOf<T>())] = ApplyTaps<kTapping, T>), ...);
}

constexpr TapKernels MakeTapKernels() {
  TapKernels kernels{{},
                     {},
                     {ApplyTaps<Tapping::kFirst, uint8_t>, ApplyTaps<Tapping::kFirst, uint16_t>,
                      ApplyTaps<Tapping::kFirst, float>, ApplyTaps<Tapping::kFirst, uint64_t>},
                     ConvolvePlanar};
  EnterTaps<Tapping::kWeightedSum, float, double>(kernels.weighted_sum);
  EnterTaps<Tapping::kLargest, float, double, int8_t, uint8_t>(kernels.largest);
  return kernels;
}

}  // namespace

constinit const TapKernels kTapKernels = MakeTapKernels();

}  // namespace infini::cpu::INFINI_ISA
