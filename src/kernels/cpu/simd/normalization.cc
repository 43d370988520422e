// Softmax, the norms and rotary embedding, on contiguous rows.
#include "kernels/cpu/simd/fold.h"
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// It may miss a NaN, which reaches the sum of the powers all the same.
template <typename Score>
INFINI_INLINE Vector LargestScore(const Score& score, int64_t count) {
  return hn::MaxOfLanes(
      kTag, Fold(count, Splat(-__builtin_inff()), score,
                 [](Vector a, Vector b) INFINI_INLINE_LAMBDA { return AtLeast(a, b); }));
}

// Stores e^(score - largest score) and gives the sum.
template <typename Score>
INFINI_INLINE float StorePowers(const Score& score, float* powers, int64_t count) {
  const Vector largest = LargestScore(score, count);
  return SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector power = ExpOfNegative(hn::Sub(score(i, part), largest));
    Store(power, powers + i, part);
    return power;
  });
}

template <typename T>
void Softmax(const void* source, void* target, float* scratch, int64_t count) {
  const auto* input = static_cast<const T*>(source);
  auto* output = static_cast<T*>(target);
  float* powers = sizeof(T) == sizeof(float) ? static_cast<float*>(target) : scratch;
  const auto score = [&](int64_t i, auto part)
                         INFINI_INLINE_LAMBDA { return Load(input + i, part); };
  const Vector scale = Splat(1.0F / StorePowers(score, powers, count));
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(hn::Mul(Load(powers + i, part), scale), output + i, part);
  });
}

// The powers of the largest scores are left out of the sum and counted, since their 1 would round a
// small rest away.
struct LogSum {
  static INFINI_INLINE LogSum Of(Vector shifted) {
    const auto is_largest = hn::Eq(shifted, Zeros());
    return {hn::IfThenZeroElse(is_largest, ExpOfNegative(shifted)),
            hn::IfThenElseZero(is_largest, Splat(1.0F))};
  }

  INFINI_INLINE Vector Value() const { return Log1p(hn::Add(rest, hn::Sub(ties, Splat(1.0F)))); }

  Vector rest;
  Vector ties;
};

template <typename T>
void LogSoftmax(const void* source, void* target, float* scratch, int64_t count) {
  const auto* input = static_cast<const T*>(source);
  float* shifted = sizeof(T) == sizeof(float) ? static_cast<float*>(target) : scratch;
  const auto score = [&](int64_t i, auto part)
                         INFINI_INLINE_LAMBDA { return Load(input + i, part); };
  const Vector largest = LargestScore(score, count);
  // The output's lines arrive while this pass computes.
  const float rest = SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = hn::Sub(score(i, part), largest);
    Store(x, shifted + i, part);
    return LogSum::Of(x).rest;
  });
  const float ties = SumOf(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    return LogSum::Of(Load(shifted + i, part)).ties;
  });
  const Vector log_sum = LogSum{Splat(rest), Splat(ties)}.Value();
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Store(hn::Sub(Load(shifted + i, part), log_sum), static_cast<T*>(target) + i, part);
  });
}

// A block is so many columns wide, and its rows are gone through in the order of memory.
constexpr int64_t kSoftmaxVectors = 32;

template <bool kIsLogarithm>
INFINI_INLINE void SoftmaxOfFewColumns(const SoftmaxColumns block) {
  const auto for_each = [&](const auto& visit) INFINI_INLINE_LAMBDA {
    for (int64_t row = 0; row < block.rows; ++row) {
      ForEachVector(block.columns, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
        visit(block.input + row * block.input_pitch + i,
              block.output + row * block.output_pitch + i, i / kLanes, part);
      });
    }
  };
  const int64_t vectors = (block.columns + kLanes - 1) / kLanes;
  Vector largest[kSoftmaxVectors];
  Vector sums[kSoftmaxVectors];
  Vector ties[kSoftmaxVectors];
  for (int64_t v = 0; v < vectors; ++v) {
    largest[v] = Splat(-__builtin_inff());
    sums[v] = ties[v] = Zeros();
  }
  for_each([&](const float* input, float*, int64_t v, auto part)
               INFINI_INLINE_LAMBDA { largest[v] = AtLeast(largest[v], Load(input, part)); });
  for_each([&](const float* input, float* output, int64_t v, auto part) INFINI_INLINE_LAMBDA {
    const Vector shifted = hn::Sub(Load(input, part), largest[v]);
    if constexpr (kIsLogarithm) {
      const LogSum own = LogSum::Of(shifted);
      sums[v] = hn::Add(sums[v], own.rest);
      ties[v] = hn::Add(ties[v], own.ties);
      Store(shifted, output, part);
    } else {
      const Vector power = ExpOfNegative(shifted);
      sums[v] = hn::Add(sums[v], power);
      Store(power, output, part);
    }
  });
  for (int64_t v = 0; v < vectors; ++v) {
    sums[v] = kIsLogarithm ? LogSum{sums[v], ties[v]}.Value() : hn::Div(Splat(1.0F), sums[v]);
  }
  for_each([&](const float*, float* output, int64_t v, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = Load(output, part);
    Store(kIsLogarithm ? hn::Sub(x, sums[v]) : hn::Mul(x, sums[v]), output, part);
  });
}

void SoftmaxOfColumns(const SoftmaxColumns& whole) {
  for (int64_t left = 0; left < whole.columns; left += kSoftmaxVectors * kLanes) {
    SoftmaxColumns block = whole;
    block.input += left;
    block.output += left;
    block.columns = HWY_MIN(kSoftmaxVectors * kLanes, whole.columns - left);
    if (whole.is_logarithm) {
      SoftmaxOfFewColumns<true>(block);
    } else {
      SoftmaxOfFewColumns<false>(block);
    }
  }
}

float Exponentials(float* row, const float* addends, int64_t count) {
  const auto score = [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = Load(row + i, part);
    return addends != nullptr ? hn::Add(x, Load(addends + i, part)) : x;
  };
  return StorePowers(score, row, count);
}

template <typename T>
bool Scale(const float* input, float factor, void* output, int64_t count) {
  Vector zeros = Zeros();  // Or NaN.
  ForEachVector(count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = hn::Mul(Load(input + i, part), Splat(factor));
    zeros = hn::MulAdd(x, Zeros(), zeros);
    Store(x, static_cast<T*>(output) + i, part);
  });
  return hn::AllTrue(kTag, hn::Eq(zeros, Zeros()));
}

template <typename T>
void LayerNorm(const NormRow& row) {
  const auto* input = static_cast<const T*>(row.input);
  auto* output = static_cast<T*>(row.output);
  const float* weight = row.weight;
  const float* bias = row.bias;
  // The mean comes in two parts, since one float cannot hold it when it dwarfs the spread.
  const auto length = static_cast<float>(row.count);
  const Vector rough_mean = Splat(SumOfRow(input, row.count) / length);
  const auto shifted = [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    return hn::Sub(Load(input + i, part), rough_mean);
  };
  const Vector correction = Splat(SumOf(row.count, shifted) / length);
  const float squares = SumOf(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector centred = hn::Sub(shifted(i, part), correction);
    return hn::Mul(centred, centred);
  });
  const Vector scale = Splat(1.0F / __builtin_sqrtf(squares / length + row.epsilon));
  ForEachVector(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector result = hn::Mul(hn::Sub(shifted(i, part), correction), scale);
    if (weight != nullptr) result = hn::Mul(result, Load(weight + i, part));
    if (bias != nullptr) result = hn::Add(result, Load(bias + i, part));
    Store(result, output + i, part);
  });
}

template <typename T>
void RmsNorm(const NormRow& row) {
  const auto* input = static_cast<const T*>(row.input);
  const auto* residual = static_cast<const T*>(row.residual);
  auto* sum = static_cast<T*>(row.sum);
  auto* output = static_cast<T*>(row.output);
  const float* weight = row.weight;
  const float squares = SumOf(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Vector x = Load(input + i, part);
    if (residual != nullptr) {
      x = hn::Add(x, Load(residual + i, part));
      Store(x, sum + i, part);
      if constexpr (sizeof(T) < sizeof(float)) x = Load(sum + i, part);
    }
    return hn::Mul(x, x);
  });
  const T* values = residual != nullptr ? sum : input;
  const Vector scale =
      Splat(1.0F / __builtin_sqrtf(squares / static_cast<float>(row.count) + row.epsilon));
  ForEachVector(row.count, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector result = hn::Mul(Load(values + i, part), scale);
    Store(weight != nullptr ? hn::Mul(result, Load(weight + i, part)) : result, output + i, part);
  });
}

template <typename T>
INFINI_INLINE void RotatePairsApart(const T* input, T* output, int64_t distance, int64_t pairs,
                                    const float* cosines, const float* sines) {
  ForEachVector(pairs, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = Load(input + i, part);
    const Vector y = Load(input + distance + i, part);
    const Vector cos = Load(cosines + i, part);
    const Vector sin = Load(sines + i, part);
    Store(hn::NegMulAdd(y, sin, hn::Mul(x, cos)), output + i, part);
    Store(hn::MulAdd(x, sin, hn::Mul(y, cos)), output + distance + i, part);
  });
}

template <typename T>
INFINI_INLINE void RotateNeighbours(const T* input, T* output, int64_t pairs, const float* cosines,
                                    const float* sines) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < 2 * pairs; i += 2) {
    RotatePairsApart(input + i, output + i, 1, 1, cosines + i + 1, sines + i + 1);
  }
#else
  ForEachVector(2 * pairs, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector x = Load(input + i, part);
    const Vector kept = hn::Mul(x, Load(cosines + i, part));
    Store(hn::MulAdd(hn::Reverse2(kTag, x), Load(sines + i, part), kept), output + i, part);
  });
#endif
}

template <typename T>
void Rotate(const RopeToken& token) {
  for (int64_t head = 0; head < token.heads; ++head) {
    const T* input = static_cast<const T*>(token.input) + head * token.input_pitch;
    T* output = static_cast<T*>(token.output) + head * token.output_pitch;
    if (token.interleaved) {
      RotateNeighbours(input, output, token.pairs, token.cosines, token.sines);
    } else {
      RotatePairsApart(input, output, token.pairs, token.pairs, token.cosines, token.sines);
    }
  }
}

template <typename T>
void RotateHalves(const void* input, const void* cos, const void* sin, void* output,
                  int64_t pairs) {
  ForEachVector(pairs, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const auto at = [&](const void* row, int64_t half) INFINI_INLINE_LAMBDA {
      return Load(static_cast<const T*>(row) + half * pairs + i, part);
    };
    const Vector x = at(input, 0);
    const Vector y = at(input, 1);
    T* const target = static_cast<T*>(output) + i;
    Store(hn::NegMulAdd(y, at(sin, 0), hn::Mul(x, at(cos, 0))), target, part);
    Store(hn::MulAdd(x, at(sin, 1), hn::Mul(y, at(cos, 1))), target + pairs, part);
  });
}

}  // namespace

constinit const NormKernels kNormKernels{INFINI_BY_TYPE(Softmax),
                                         INFINI_BY_TYPE(LogSoftmax),
                                         SoftmaxOfColumns,
                                         Exponentials,
                                         INFINI_BY_TYPE(Scale),
                                         INFINI_BY_TYPE(LayerNorm),
                                         INFINI_BY_TYPE(RmsNorm),
                                         INFINI_BY_TYPE(Rotate),
                                         INFINI_BY_TYPE(RotateHalves)};

}  // namespace infini::cpu::INFINI_ISA
