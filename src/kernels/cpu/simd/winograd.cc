// Winograd's transforms. Each is one along the columns and then the same along the rows.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

INFINI_INLINE Vector PlusTimes(Vector sum, float factor, Vector x) {
  return hn::MulAdd(Splat(factor), x, sum);
}

// Interpolates at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kSize = 2;

  static INFINI_INLINE void Weights(const Vector* g, Vector* u) {
    const Vector even = hn::Mul(hn::Add(g[0], g[2]), Splat(0.5F));
    u[0] = g[0];
    u[1] = PlusTimes(even, 0.5F, g[1]);
    u[2] = PlusTimes(even, -0.5F, g[1]);
    u[3] = g[2];
  }

  static INFINI_INLINE void Input(const Vector* d, Vector* v) {
    v[0] = hn::Sub(d[0], d[2]);
    v[1] = hn::Add(d[1], d[2]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }

  static INFINI_INLINE void Output(const Vector* m, Vector* y) {
    y[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    y[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
};

// Interpolates at 0, a, -a, b, -b and infinity. Points on both sides of 1 round less than whole
// ones.
struct FourOutputs {
  static constexpr int kSize = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;
  // The factors of the weights at each point.
  static constexpr float kAtZero = 1 / (kAA * kBB);
  static constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
  static constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));

  static INFINI_INLINE void Weights(const Vector* g, Vector* u) {
    const auto pair = [&](float point, float factor, Vector* both) INFINI_INLINE_LAMBDA {
      const Vector even = PlusTimes(g[0], point * point, g[2]);
      both[0] = hn::Mul(PlusTimes(even, point, g[1]), Splat(factor));
      both[1] = hn::Mul(PlusTimes(even, -point, g[1]), Splat(factor));
    };
    u[0] = hn::Mul(g[0], Splat(kAtZero));
    pair(kA, kAtA, u + 1);
    pair(kB, kAtB, u + 3);
    u[5] = g[2];
  }

  static INFINI_INLINE void Input(const Vector* d, Vector* v) {
    const auto end = [](const Vector* x) INFINI_INLINE_LAMBDA {
      return PlusTimes(PlusTimes(x[4], -(kAA + kBB), x[2]), kAA * kBB, x[0]);
    };
    const auto pair = [&](float point, float other_square, Vector* both) INFINI_INLINE_LAMBDA {
      const Vector even = PlusTimes(d[4], -other_square, d[2]);
      const Vector odd = PlusTimes(d[3], -other_square, d[1]);
      both[0] = PlusTimes(even, point, odd);
      both[1] = hn::NegMulAdd(Splat(point), odd, even);
    };
    v[0] = end(d);
    pair(kA, kBB, v + 1);
    pair(kB, kAA, v + 3);
    v[5] = end(d + 1);
  }

  static INFINI_INLINE void Output(const Vector* m, Vector* y) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    y[1] = PlusTimes(hn::Mul(odd_a, Splat(kA)), kB, odd_b);
    y[2] = PlusTimes(hn::Mul(even_a, Splat(kAA)), kBB, even_b);
    y[3] = PlusTimes(PlusTimes(m[5], kA * kAA, odd_a), kB * kBB, odd_b);
  }
};

// From read(row, column) on a square of kFrom to write(row, column, vector) on one of kTo.
template <int kFrom, int kTo, auto kTransform, typename Read, typename Write>
INFINI_INLINE void TransformSquare(const Read& read, const Write& write) {
  Vector half[kTo][kFrom];
  INFINI_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    Vector before[kFrom];
    Vector after[kTo];
    INFINI_UNROLL
    for (int row = 0; row < kFrom; ++row) {
      before[row] = read(row, column);
    }
    kTransform(before, after);
    INFINI_UNROLL
    for (int row = 0; row < kTo; ++row) {
      half[row][column] = after[row];
    }
  }
  INFINI_UNROLL
  for (int row = 0; row < kTo; ++row) {
    Vector after[kTo];
    kTransform(half[row], after);
    INFINI_UNROLL
    for (int column = 0; column < kTo; ++column) {
      write(row, column, after[column]);
    }
  }
}

// `count` is a whole number of vectors.
template <typename Method, int kSpan = Method::kSize + 2>
void TransformWeights(const float* taps, int64_t count, int64_t point_pitch, float* points) {
  for (int64_t i = 0; i < count; i += kLanes) {
    INFINI_UNROLL
    for (int64_t line = 0; line < kFetchedTaps; ++line) {
      __builtin_prefetch(taps + 9 * count + i * kFetchedTaps + line * kLanes, 0, 2);
    }
    TransformSquare<3, kSpan, Method::Weights>(
        [&](int row, int column)
            INFINI_INLINE_LAMBDA { return Load(taps + (row * 3 + column) * count + i); },
        [&](int row, int column, Vector x)
            INFINI_INLINE_LAMBDA { Store(x, points + (row * kSpan + column) * point_pitch + i); });
  }
}

// Absolute values are ordered as their bits are, and that order puts NaN last.
class Magnitude {
 public:
  INFINI_INLINE void Add(Vector x) { bits_ = hn::Max(bits_, hn::BitCast(IntTag(), hn::Abs(x))); }
  INFINI_INLINE Vector ByLane() const { return hn::BitCast(kTag, bits_); }
  INFINI_INLINE float Largest() const {
    return hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(IntTag(), bits_)));
  }

 private:
  IntVector bits_ = hn::Zero(IntTag());
};

float PixelMagnitude(const float* pixel, int64_t channels, const float* gains) {
  Magnitude magnitude;
  ForEachVector(channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    magnitude.Add(hn::Mul(Load(pixel + i, part), Load(gains + i, part)));
  });
  return magnitude.Largest();
}

template <typename Method, int kSpan = Method::kSize + 2>
TileMagnitudes TransformInput(const float* const* pixels, int64_t channels, ChannelGains gains,
                              float* points) {
  Magnitude all;
  Magnitude middle[2][2];
  ForEachVector(channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    Magnitude of_channels;
    const auto read = [&](int row, int column) INFINI_INLINE_LAMBDA {
      const Vector x = Load(pixels[row * kSpan + column] + i, part);
      of_channels.Add(x);
      if (row / 2 == 1 && column / 2 == 1)
        middle[row % 2][column % 2].Add(hn::Mul(x, Load(gains.least + i, part)));
      return x;
    };
    TransformSquare<kSpan, kSpan, Method::Input>(
        read, [&](int row, int column, Vector x) INFINI_INLINE_LAMBDA {
          Store(x, points + (row * kSpan + column) * channels + i, part);
        });
    all.Add(hn::Mul(of_channels.ByLane(), Load(gains.most + i, part)));
  });
  TileMagnitudes magnitudes;
  INFINI_UNROLL
  for (int index = 0; index < 4; ++index) {
    magnitudes.middle[index / 2][index % 2] = middle[index / 2][index % 2].Largest();
  }
  magnitudes.largest = all.Largest();
  return magnitudes;
}

template <typename Method, int kSpan = Method::kSize + 2>
void TransformOutput(const WinogradOutput& given) {
  const WinogradOutput tile = given;  // A copy, which no store can change.
  const Bounds bounds = tile.bounds != nullptr ? *tile.bounds : kUnbounded;
  ForEachVector(tile.channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    const Vector bias = tile.bias != nullptr ? Load(tile.bias + i, part) : Zeros();
    const auto read = [&](int row, int column) INFINI_INLINE_LAMBDA {
      return Load(tile.points + (row * kSpan + column) * tile.point_pitch + i, part);
    };
    const auto write = [&](int row, int column, Vector x) INFINI_INLINE_LAMBDA {
      if (row >= tile.rows || column >= tile.columns) return;
      x = hn::Add(x, bias);
      if (tile.residual != nullptr) {
        x = hn::Add(x, Load(tile.residual + row * tile.residual_row_pitch +
                                column * tile.residual_pitch + i,
                            part));
      }
      Store(Clamp(x, bounds.low, bounds.high),
            tile.output + row * tile.output_row_pitch + column * tile.output_pitch + i, part);
    };
    TransformSquare<kSpan, Method::kSize, Method::Output>(read, write);
  });
}

#if HWY_TARGET <= HWY_AVX3
// One row of points, whose weights are made from the taps as they are needed. Their constant
// factors, which FourOutputs::Weights applies, are left for the sums.
class PointRow {
 public:
  static constexpr int kSpan = FourOutputs::kSize + 2;

  INFINI_INLINE PointRow(const SmallImageProduct& product, int row)
      : product_(product), row_(row) {}

  // `down(taps)` combines one column of a filter for this row.
  template <typename Down>
  INFINI_INLINE void Compute(const Down& down) {
    ForEachSum([](Vector& sum, int, int) INFINI_INLINE_LAMBDA { sum = Zeros(); });
    const float* taps = product_.taps;
    const float* next = taps + product_.depth * (9 * kLanes + row_ * kFetchedFloats);
    const float* inputs = product_.inputs + row_ * kSpan * product_.input_point_pitch;
    for (int64_t channel = 0; channel < product_.depth; ++channel) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + kLanes, 0, 2);
      AddChannel(down(taps), down(taps + kLanes), down(taps + 2 * kLanes), inputs + channel);
      taps += 9 * kLanes;
      next += kFetchedFloats;
    }
    ForEachSum([&](Vector& sum, int tile, int column) INFINI_INLINE_LAMBDA {
      float* target = product_.sums + tile * product_.sums_tile_pitch +
                      (row_ * kSpan + column) * kPanelVectors * kLanes;
      const Vector before = product_.accumulate ? Load(target) : Zeros();
      Store(PlusTimes(before, kFactors[row_] * kFactors[column], sum), target);
    });
  }

 private:
  using Four = FourOutputs;
  static constexpr int64_t kFetchedFloats = 9 * kLanes / kSpan;
  static constexpr float kFactors[kSpan] = {Four::kAtZero, Four::kAtA, Four::kAtA,
                                            Four::kAtB,    Four::kAtB, 1};

  template <typename Visit>
  INFINI_INLINE void ForEachSum(const Visit& visit) {
    INFINI_UNROLL
    for (int tile = 0; tile < kSmallImageTiles; ++tile) {
      INFINI_UNROLL
      for (int column = 0; column < kSpan; ++column) {
        visit(sums_[tile][column], tile, column);
      }
    }
  }

  INFINI_INLINE void AddChannel(Vector left, Vector middle, Vector right, const float* inputs) {
    const auto add = [&](int column, Vector weight) INFINI_INLINE_LAMBDA {
      INFINI_UNROLL
      for (int tile = 0; tile < kSmallImageTiles; ++tile) {
        const float input =
            inputs[tile * product_.input_tile_pitch + column * product_.input_point_pitch];
        sums_[tile][column] = PlusTimes(sums_[tile][column], input, weight);
      }
    };
    const auto add_pair = [&](int column, float point) INFINI_INLINE_LAMBDA {
      const Vector even = PlusTimes(left, point * point, right);
      add(column, PlusTimes(even, point, middle));
      add(column + 1, hn::NegMulAdd(Splat(point), middle, even));
    };
    add(0, left);
    add(5, right);
    add_pair(1, Four::kA);
    add_pair(3, Four::kB);
  }

  SmallImageProduct product_;
  int row_;
  Vector sums_[kSmallImageTiles][kSpan];
};

void MultiplyTaps(const SmallImageProduct& product) {
  constexpr int64_t kTapRow = 3 * kLanes;
  constexpr float kPoints[] = {FourOutputs::kA, -FourOutputs::kA, FourOutputs::kB,
                               -FourOutputs::kB};
  for (int end = 0; end < 2; ++end) {
    PointRow(product, end * 5).Compute([&](const float* taps) INFINI_INLINE_LAMBDA {
      return Load(taps + end * 2 * kTapRow);
    });
  }
  for (int row = 1; row < 5; ++row) {
    PointRow(product, row)
        .Compute([point = kPoints[row - 1]](const float* taps) INFINI_INLINE_LAMBDA {
          const Vector lower = PlusTimes(Load(taps + kTapRow), point, Load(taps + 2 * kTapRow));
          return PlusTimes(Load(taps), point, lower);
        });
  }
}
constexpr auto kMultiplyTaps = MultiplyTaps;
#else
constexpr auto kMultiplyTaps = nullptr;
#endif

template <typename Method>
constexpr WinogradKernels KernelsOf(void (*multiply_taps)(const SmallImageProduct&)) {
  return {Method::kSize,  TransformWeights<Method>, TransformInput<Method>,
          PixelMagnitude, TransformOutput<Method>,  multiply_taps};
}

}  // namespace

constinit const WinogradKernels kWinograd2Kernels = KernelsOf<TwoOutputs>(nullptr);
constinit const WinogradKernels kWinograd4Kernels = KernelsOf<FourOutputs>(kMultiplyTaps);

}  // namespace infini::cpu::INFINI_ISA
