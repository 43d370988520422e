// Sums and pooling.
#include "kernels/cpu/simd/fold.h"

namespace infini::cpu::INFINI_ISA {
namespace {

float Sum(const float* input, int64_t count) { return SumOfRow(input, count); }

template <bool kIsLargest>
float Extreme(const float* input, int64_t count) {
  const auto combine = [](Vector a, Vector b) INFINI_INLINE_LAMBDA {
    return kIsLargest ? Maximum(a, b) : Minimum(a, b);
  };
  const Vector best = Fold(
      count, Splat(kIsLargest ? -__builtin_inff() : __builtin_inff()),
      [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return Load(input + i, part); }, combine);
  if (!hn::AllTrue(kTag, hn::Eq(best, best))) return __builtin_nanf("");
  return hn::GetLane(kIsLargest ? hn::MaxOfLanes(kTag, best) : hn::MinOfLanes(kTag, best));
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

constinit const RowKernels kRowKernels{Sum,        Extreme<true>, Extreme<false>,
                                       SumColumns, MaxPixels,     MeanPixels};

}  // namespace infini::cpu::INFINI_ISA
