// Depthwise convolution, with channels in the lanes. One vector of channels goes through all the
// rows of a block, so that its weights and the rows it comes back to stay in the first-level cache.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int kRunPixels = 7;

// The part of one output row's window that lies inside the image, for one vector of channels.
struct WindowRows {
  const float* input;
  const float* weights;
  int64_t count;
  int64_t step;
};

// These add the window's rows to kPixels sums. `origin` is the first one's first column, which may
// lie in the padding.
struct AnyWindow {
  template <int kPixels, typename Lanes>
  static INFINI_INLINE void AddRows(const DepthwiseBlock& block, const WindowRows& rows,
                                    int64_t origin, Lanes lanes, Vector* sums) {
    const SlidingAxis& across = block.across;
    for (int64_t y = 0; y < rows.count; ++y) {
      for (int64_t tap = 0; tap < across.window; ++tap) {
        const Vector weight = Load(rows.weights + (y * across.window + tap) * kLanes);
        INFINI_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int64_t column = origin + pixel * across.stride + tap * across.dilation;
          if (column < 0 || column >= across.input) continue;
          sums[pixel] =
              hn::MulAdd(Load(rows.input + y * rows.step + column * block.input_pitch, lanes),
                         weight, sums[pixel]);
        }
      }
    }
  }
};

// A window known at compile time, where neighbouring outputs share each input that is loaded.
template <int kWidth, int kStride>
struct FixedWindow {
  template <int kPixels, typename Lanes>
  static INFINI_INLINE void AddRows(const DepthwiseBlock& block, const WindowRows& rows,
                                    int64_t origin, Lanes lanes, Vector* sums) {
    constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
    const auto columns_below = [&](int64_t bound) INFINI_INLINE_LAMBDA {
      const int64_t count = bound - origin;
      return count <= 0 ? 0U : (1U << (count < kColumns ? count : kColumns)) - 1;
    };
    unsigned inside = columns_below(block.across.input) & ~columns_below(0);
    const float* weights = rows.weights;
    int64_t row_offset = origin * block.input_pitch;
    for (int64_t y = 0; y < rows.count; ++y, weights += kWidth * kLanes, row_offset += rows.step) {
      Vector taps[kWidth];
      INFINI_UNROLL
      for (int tap = 0; tap < kWidth; ++tap) {
        taps[tap] = Load(weights + tap * kLanes);
      }
      int64_t offset = row_offset;
      INFINI_UNROLL
      for (int column = 0; column < kColumns; ++column, offset += block.input_pitch) {
        // Or the compiler works out each column's offset and test ahead, and keeps all on the
        // stack.
        asm("" : "+r"(offset), "+r"(inside));
        if (__builtin_expect((inside & (1U << column)) == 0, 0)) continue;
        const Vector value = Load(rows.input + offset, lanes);
        INFINI_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
        }
      }
    }
  }
};

// Computes kPixels neighbouring outputs from `x` on, in output row `y`. The first `done` are not
// stored again, since the residual may be the output.
template <typename Window, int kPixels, typename Lanes>
INFINI_INLINE void ComputeRun(const DepthwiseBlock& block, const WindowRows& rows, int64_t y,
                              int64_t x, int64_t done, Lanes lanes) {
  const int64_t first_pixel = y * block.across.output;
  Vector sums[kPixels];
  INFINI_UNROLL
  for (Vector& sum : sums) {
    sum = Zeros();
  }
  Window::template AddRows<kPixels>(block, rows, x * block.across.stride - block.across.pad_begin,
                                    lanes, sums);
  const Vector bias = block.bias != nullptr ? Load(block.bias, lanes) : Zeros();
  if (block.residual != nullptr) {
    INFINI_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      sums[pixel] =
          hn::Add(sums[pixel],
                  Load(block.residual + (first_pixel + x + pixel) * block.residual_pitch, lanes));
    }
  }
  const Bounds bounds = *block.bounds;
  int64_t offset = y * block.output_row_pitch + x * block.output_pitch;
  INFINI_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, offset += block.output_pitch) {
    asm("" : "+r"(offset));
    if (__builtin_expect(pixel < done, 0)) continue;
    Store(Clamp(hn::Add(sums[pixel], bias), bounds.low, bounds.high), block.output + offset, lanes);
  }
}

// The block has one vector of channels, and bounds.
template <typename Window, int kPixels, typename Lanes>
__attribute__((noinline)) void ComputePlane(const DepthwiseBlock& shared, Lanes lanes) {
  const DepthwiseBlock block = shared;  // A copy, which stores to the output cannot alias.
  const SlidingAxis& down = block.down;
  const int64_t width = block.across.output;
  const int64_t row_floats = block.across.input * block.input_pitch;
  for (int64_t y = block.first_row; y < block.end_row; ++y) {
    int64_t top = y * down.stride - down.pad_begin;
    WindowRows rows{block.input, block.weights, down.window, down.dilation * row_floats};
    for (; top < 0 && rows.count > 0; top += down.dilation, --rows.count) {
      rows.weights += block.across.window * kLanes;
    }
    while (rows.count > 0 && top + (rows.count - 1) * down.dilation >= down.input) {
      --rows.count;
    }
    if (rows.count > 0) rows.input += top * row_floats;
    // The last run steps back to end with the row, and computes some pixels again.
    for (int64_t x = 0; x < width; x += kPixels) {
      const int64_t first = x + kPixels <= width ? x : width - kPixels;
      ComputeRun<Window, kPixels>(block, rows, y, first, x - first, lanes);
    }
  }
}

template <typename Lanes>
void ComputeChannels(const DepthwiseBlock& block, Lanes lanes) {
  const SlidingAxis& across = block.across;
  if (across.output < kRunPixels) return ComputePlane<AnyWindow, 1>(block, lanes);
  const auto is = [&](int width, int stride) {
    return across.dilation == 1 && across.window == width && across.stride == stride;
  };
  if (is(2, 1)) return ComputePlane<FixedWindow<2, 1>, kRunPixels>(block, lanes);
  if (is(3, 1)) return ComputePlane<FixedWindow<3, 1>, kRunPixels>(block, lanes);
  if (is(3, 2)) return ComputePlane<FixedWindow<3, 2>, kRunPixels>(block, lanes);
  if (is(5, 1)) return ComputePlane<FixedWindow<5, 1>, kRunPixels>(block, lanes);
  if (is(5, 2)) return ComputePlane<FixedWindow<5, 2>, kRunPixels>(block, lanes);
  if (is(7, 1)) return ComputePlane<FixedWindow<7, 1>, kRunPixels>(block, lanes);
  ComputePlane<AnyWindow, kRunPixels>(block, lanes);
}

}  // namespace

void ComputeDepthwise(const DepthwiseBlock& block) {
  DepthwiseBlock plane = block;
  if (plane.bounds == nullptr) plane.bounds = &kUnbounded;
  ForEachVector(block.channels, [&](int64_t channel, auto lanes) {
    plane.input = block.input + channel;
    plane.weights = block.weights + channel * block.taps;
    plane.output = block.output + channel;
    if (block.bias != nullptr) plane.bias = block.bias + channel;
    if (block.residual != nullptr) plane.residual = block.residual + channel;
    ComputeChannels(plane, lanes);
  });
}

}  // namespace infini::cpu::INFINI_ISA
