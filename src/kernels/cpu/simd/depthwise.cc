// Depthwise convolution, with channels in the lanes.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// Computes kPixels neighbouring outputs from `x` on. `add_row(sums, input, weights, part)` adds
// one row of the window; its input pointer is at column `first_column`.
template <int kPixels, typename AddRow>
INFINI_INLINE void ComputePixels(const DepthwiseRow& row, int64_t x, int64_t first_column,
                                 const AddRow& add_row) {
  ForEachVector(row.channels, [&](int64_t channel, auto part) INFINI_INLINE_LAMBDA {
    Vector sums[kPixels];
    const Vector bias = row.bias != nullptr ? Load(row.bias + channel, part) : Zeros();
    INFINI_UNROLL
    for (Vector& sum : sums) {
      sum = Zeros();
    }
    for (int64_t y = 0; y < row.window_rows; ++y) {
      add_row(sums, row.input + (y * row.input_row_step + first_column * row.input_pitch + channel),
              row.weights + y * row.window_width * row.weight_pitch + channel, part);
    }
    INFINI_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      Vector sum = hn::Add(sums[pixel], bias);
      if (row.residual != nullptr) {
        sum = hn::Add(sum, Load(row.residual + (x + pixel) * row.residual_pitch + channel, part));
      }
      if (row.bounds != nullptr) sum = Clamp(sum, row.bounds->low, row.bounds->high);
      Store(sum, row.output + (x + pixel) * row.output_pitch + channel, part);
    }
  });
}

// Any window, but only the taps from `begin` up to `end` of each of its rows.
template <int kPixels>
void ComputeAnyWindow(const DepthwiseRow& shared, int64_t x, int64_t begin, int64_t end) {
  const DepthwiseRow row = shared;  // A copy, which stores to the output cannot alias.
  const int64_t first_column = begin < end ? x * row.stride - row.pad_begin + begin * row.dilation : 0;
  const auto add_row = [&](Vector* sums, const float* input, const float* weights, auto part) INFINI_INLINE_LAMBDA {
    for (int64_t tap = begin; tap < end; ++tap) {
      const Vector weight = Load(weights + tap * row.weight_pitch);
      INFINI_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int64_t column = pixel * row.stride + (tap - begin) * row.dilation;
        sums[pixel] = hn::MulAdd(Load(input + column * row.input_pitch, part), weight, sums[pixel]);
      }
    }
  };
  ComputePixels<kPixels>(row, x, first_column, add_row);
}

// A window known at compile time, where neighbouring outputs share each input that is loaded.
template <int kPixels, int kWidth, int kStride>
void ComputeFixedWindow(const DepthwiseRow& shared, int64_t x) {
  const DepthwiseRow row = shared;
  const auto add_row = [&](Vector* sums, const float* input, const float* weights, auto part) INFINI_INLINE_LAMBDA {
    Vector taps[kWidth];
    INFINI_UNROLL
    for (int tap = 0; tap < kWidth; ++tap) {
      taps[tap] = Load(weights + tap * row.weight_pitch);
    }
    INFINI_UNROLL
    for (int column = 0; column < (kPixels - 1) * kStride + kWidth; ++column) {
      const Vector value = Load(input + column * row.input_pitch, part);
      INFINI_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int tap = column - pixel * kStride;
        if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
      }
    }
  };
  ComputePixels<kPixels>(row, x, x * kStride - row.pad_begin, add_row);
}

constexpr int kBlockPixels = 4;

using BlockFunction = void (*)(const DepthwiseRow&, int64_t x);

// For kBlockPixels outputs whose windows lie wholly inside the row.
BlockFunction ChooseBlockFunction(const DepthwiseRow& row) {
  const auto is = [&](int width, int stride) {
    return row.dilation == 1 && row.window_width == width && row.stride == stride;
  };
  if (is(3, 1)) return ComputeFixedWindow<kBlockPixels, 3, 1>;
  if (is(3, 2)) return ComputeFixedWindow<kBlockPixels, 3, 2>;
  if (is(5, 1)) return ComputeFixedWindow<kBlockPixels, 5, 1>;
  if (is(5, 2)) return ComputeFixedWindow<kBlockPixels, 5, 2>;
  if (is(7, 1)) return ComputeFixedWindow<kBlockPixels, 7, 1>;
  return [](const DepthwiseRow& any, int64_t x) {
    ComputeAnyWindow<kBlockPixels>(any, x, 0, any.window_width);
  };
}

}  // namespace

void ComputeDepthwiseRow(const DepthwiseRow& row) {
  const BlockFunction compute_block = ChooseBlockFunction(row);
  const int64_t block_reach = (kBlockPixels - 1) * row.stride + (row.window_width - 1) * row.dilation;
  for (int64_t x = 0; x < row.output_width;) {
    const int64_t origin = x * row.stride - row.pad_begin;
    if (origin >= 0 && origin + block_reach < row.input_width &&
        x + kBlockPixels <= row.output_width) {
      compute_block(row, x);
      x += kBlockPixels;
      continue;
    }
    int64_t begin = 0;
    int64_t end = row.window_width;
    while (begin < end && origin + begin * row.dilation < 0) {
      ++begin;
    }
    while (begin < end && origin + (end - 1) * row.dilation >= row.input_width) {
      --end;
    }
    ComputeAnyWindow<1>(row, x++, begin, end);
  }
}

}  // namespace infini::cpu::INFINI_ISA
