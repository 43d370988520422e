// Depthwise convolution, with channels in the lanes.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int kBlockPixels = 4;

// Computes kPixels neighbouring outputs from `x` on. `add_row(sums, offset, weights, part)` adds
// one row of the window, whose first column is at `offset` in the input and may lie in the padding.
template <int kPixels, typename AddRow>
INFINI_INLINE void ComputePixels(const DepthwiseRow& row, int64_t x, const AddRow& add_row) {
  const int64_t origin = (x * row.stride - row.pad_begin) * row.input_pitch;
  ForEachVector(row.channels, [&](int64_t channel, auto part) INFINI_INLINE_LAMBDA {
    Vector sums[kPixels];
    INFINI_UNROLL
    for (Vector& sum : sums) {
      sum = Zeros();
    }
    for (int64_t y = 0; y < row.window_rows; ++y) {
      add_row(sums, origin + y * row.input_row_step + channel,
              row.weights + y * row.window_width * row.weight_pitch + channel, part);
    }
    const Vector bias = row.bias != nullptr ? Load(row.bias + channel, part) : Zeros();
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

// The columns of a window that lie inside the input, counted from the window's first.
struct Inside {
  int64_t begin;
  int64_t end;

  INFINI_INLINE Inside(const DepthwiseRow& row, int64_t x)
      : begin(row.pad_begin - x * row.stride), end(begin + row.input_width) {}

  INFINI_INLINE bool Has(int64_t column) const { return column >= begin && column < end; }
};

template <int kPixels>
void ComputeAnyWindow(const DepthwiseRow& shared, int64_t x) {
  const DepthwiseRow row = shared;  // A copy, which stores to the output cannot alias.
  const Inside inside(row, x);
  const auto add_row = [&](Vector* sums, int64_t offset, const float* weights,
                           auto part) INFINI_INLINE_LAMBDA {
    for (int64_t tap = 0; tap < row.window_width; ++tap) {
      const Vector weight = Load(weights + tap * row.weight_pitch);
      INFINI_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int64_t column = pixel * row.stride + tap * row.dilation;
        if (!inside.Has(column)) continue;
        const Vector value = Load(row.input + (offset + column * row.input_pitch), part);
        sums[pixel] = hn::MulAdd(value, weight, sums[pixel]);
      }
    }
  };
  ComputePixels<kPixels>(row, x, add_row);
}

// A window known at compile time, where neighbouring outputs share each input that is loaded.
template <int kWidth, int kStride>
void ComputeFixedWindow(const DepthwiseRow& shared, int64_t x) {
  constexpr int kColumns = (kBlockPixels - 1) * kStride + kWidth;
  const DepthwiseRow row = shared;
  const Inside inside(row, x);
  const auto compute = [&](const auto& has) INFINI_INLINE_LAMBDA {
    const auto add_row = [&](Vector* sums, int64_t offset, const float* weights,
                             auto part) INFINI_INLINE_LAMBDA {
      Vector taps[kWidth];
      INFINI_UNROLL
      for (int tap = 0; tap < kWidth; ++tap) {
        taps[tap] = Load(weights + tap * row.weight_pitch);
      }
      INFINI_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        if (!has(column)) continue;
        const Vector value = Load(row.input + (offset + column * row.input_pitch), part);
        INFINI_UNROLL
        for (int pixel = 0; pixel < kBlockPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
        }
      }
    };
    ComputePixels<kBlockPixels>(row, x, add_row);
  };
  if (inside.Has(0) && inside.Has(kColumns - 1)) {
    compute([](int) { return true; });
  } else {
    compute([&](int column) { return inside.Has(column); });
  }
}

using BlockFunction = void (*)(const DepthwiseRow&, int64_t x);

BlockFunction ChooseBlockFunction(const DepthwiseRow& row) {
  const auto is = [&](int width, int stride) {
    return row.dilation == 1 && row.window_width == width && row.stride == stride;
  };
  if (is(3, 1)) return ComputeFixedWindow<3, 1>;
  if (is(3, 2)) return ComputeFixedWindow<3, 2>;
  if (is(5, 1)) return ComputeFixedWindow<5, 1>;
  if (is(5, 2)) return ComputeFixedWindow<5, 2>;
  if (is(7, 1)) return ComputeFixedWindow<7, 1>;
  return ComputeAnyWindow<kBlockPixels>;
}

}  // namespace

void ComputeDepthwiseRow(const DepthwiseRow& row) {
  if (row.output_width < kBlockPixels) {
    for (int64_t x = 0; x < row.output_width; ++x) {
      ComputeAnyWindow<1>(row, x);
    }
    return;
  }
  // The last block steps back to end with the row, and computes some pixels again.
  const BlockFunction compute_block = ChooseBlockFunction(row);
  for (int64_t x = 0; x + kBlockPixels < row.output_width; x += kBlockPixels) {
    compute_block(row, x);
  }
  compute_block(row, row.output_width - kBlockPixels);
}

}  // namespace infini::cpu::INFINI_ISA
