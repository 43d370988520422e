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

  static INFINI_INLINE void Weights(const Vector* g, Vector* u) {
    const auto pair = [&](float point, float divisor, Vector* both) INFINI_INLINE_LAMBDA {
      const Vector even = PlusTimes(g[0], point * point, g[2]);
      both[0] = hn::Mul(PlusTimes(even, point, g[1]), Splat(1 / divisor));
      both[1] = hn::Mul(PlusTimes(even, -point, g[1]), Splat(1 / divisor));
    };
    u[0] = hn::Mul(g[0], Splat(1 / (kAA * kBB)));
    pair(kA, 2 * kAA * (kAA - kBB), u + 1);
    pair(kB, 2 * kBB * (kBB - kAA), u + 3);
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

template <typename Method, int kSpan = Method::kSize + 2>
void TransformInput(const float* const* pixels, int64_t channels, float* points) {
  ForEachVector(channels, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    TransformSquare<kSpan, kSpan, Method::Input>(
        [&](int row, int column)
            INFINI_INLINE_LAMBDA { return Load(pixels[row * kSpan + column] + i, part); },
        [&](int row, int column, Vector x) INFINI_INLINE_LAMBDA {
          Store(x, points + (row * kSpan + column) * channels + i, part);
        });
  });
}

template <typename Method, int kSpan = Method::kSize + 2>
void TransformOutput(const WinogradOutput& given) {
  const WinogradOutput tile = given;  // A copy, which no store can change.
  const Bounds bounds =
      tile.bounds != nullptr ? *tile.bounds : Bounds{-__builtin_inff(), __builtin_inff()};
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

template <typename Method>
constexpr WinogradKernels KernelsOf() {
  return {Method::kSize, TransformWeights<Method>, TransformInput<Method>, TransformOutput<Method>};
}

}  // namespace

constinit const WinogradKernels kWinograd2Kernels = KernelsOf<TwoOutputs>();
constinit const WinogradKernels kWinograd4Kernels = KernelsOf<FourOutputs>();

}  // namespace infini::cpu::INFINI_ISA
