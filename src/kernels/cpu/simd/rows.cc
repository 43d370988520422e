// Kernels that combine the elements of a row: softmax, norms, sums and pooling.
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// Folds term(index, part) over a row with `combine`, in four chains to hide its latency.
// Lanes past the end count as `identity`.
template <typename Term, typename Combine>
INFINI_INLINE Vector Fold(int64_t count, Vector identity, const Term& term,
                          const Combine& combine) {
  Vector chains[4] = {identity, identity, identity, identity};
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    INFINI_UNROLL
    for (int chain = 0; chain < 4; ++chain) {
      chains[chain] = combine(chains[chain], term(done + chain * kLanes, Whole{}));
    }
  }
  ForEachVector(count - done, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    chains[0] = combine(chains[0], FillRest(term(done + i, part), identity, part));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

// Long rows are summed in blocks, whose totals meet in double, so the error does not grow.
template <typename Term>
INFINI_INLINE float SumOf(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    total += SumLanes(Fold(
        count - first < kBlock ? count - first : kBlock, Zeros(),
        [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return term(first + i, part); },
        [](Vector a, Vector b) INFINI_INLINE_LAMBDA { return hn::Add(a, b); }));
  }
  return static_cast<float>(total);
}

float Sum(const float* input, int64_t count) {
  return SumOf(count,
               [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return Load(input + i, part); });
}

// The maximum may miss a NaN, which reaches every output through the sum.
void Softmax(const float* input, float* output, int64_t count) {
  const Vector largest = hn::MaxOfLanes(
      kTag, Fold(
                count, Splat(-__builtin_inff()),
                [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return Load(input + i, part); },
                [](Vector a, Vector b) INFINI_INLINE_LAMBDA { return AtLeast(a, b); }));
  const float sum = SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector power = ExpOfNegative(hn::Sub(Load(input + i, part), largest));
    Store(power, output + i, part);
    return power;
  });
  const Vector scale = Splat(1.0F / sum);
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(hn::Mul(Load(output + i, part), scale), output + i, part);
  });
}

void LayerNorm(const float* input, const float* weight, const float* bias, float epsilon,
               float* output, int64_t count) {
  // The mean comes in two parts, since one float cannot hold it when it dwarfs the spread.
  const auto length = static_cast<float>(count);
  const Vector rough_mean = Splat(Sum(input, count) / length);
  const auto shifted = [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    return hn::Sub(Load(input + i, part), rough_mean);
  };
  const Vector correction = Splat(SumOf(count, shifted) / length);
  const float squares = SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector centred = hn::Sub(shifted(i, part), correction);
    return hn::Mul(centred, centred);
  });
  const Vector scale = Splat(1.0F / __builtin_sqrtf(squares / length + epsilon));
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector result = hn::Mul(hn::Sub(shifted(i, part), correction), scale);
    if (weight != nullptr) result = hn::Mul(result, Load(weight + i, part));
    if (bias != nullptr) result = hn::Add(result, Load(bias + i, part));
    Store(result, output + i, part);
  });
}

void SumColumns(const float* input, int64_t pitch, int64_t rows, int64_t columns, float* sums) {
  ForEachVector(columns, [&](int64_t i, auto part) { Store(Zeros(), sums + i, part); });
  // Four rows at a time: the memory is read in order, and the sums are rarely rewritten.
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      const auto at = [&](int offset) { return Load(input + (row + offset) * pitch + i, part); };
      const Vector four = hn::Add(hn::Add(at(0), at(1)), hn::Add(at(2), at(3)));
      Store(hn::Add(Load(sums + i, part), four), sums + i, part);
    });
  }
  for (; row < rows; ++row) {
    ForEachVector(columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
      Store(hn::Add(Load(sums + i, part), Load(input + row * pitch + i, part)), sums + i, part);
    });
  }
}

void MaxPixels(const float* const* pixels, int64_t count, int64_t channels, float* output) {
  ForEachVector(channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector largest = Splat(-__builtin_inff());
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      largest = Maximum(largest, Load(pixels[pixel] + i, part));
    }
    Store(largest, output + i, part);
  });
}

void MeanPixels(const float* const* pixels, int64_t count, int64_t channels, float divisor,
                float* output) {
  ForEachVector(channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector sum = Zeros();
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      sum = hn::Add(sum, Load(pixels[pixel] + i, part));
    }
    Store(hn::Div(sum, Splat(divisor)), output + i, part);
  });
}

}  // namespace

constinit const RowKernels kRowKernels{Softmax, LayerNorm, Sum, SumColumns, MaxPixels, MeanPixels};

}  // namespace infini::cpu::INFINI_ISA
