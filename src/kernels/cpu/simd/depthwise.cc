// Depthwise convolution, with channels in the lanes. One vector of channels goes through all the
// rows of a block, so that its weights and the rows it comes back to stay in the first-level cache.
#include "kernels/cpu/simd/bytes.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int kRunPixels = 7;

// A `Format` reads one vector of channels of the input, and writes their results. `Lanes` is Whole
// or Part.
template <typename Lanes>
class FloatChannels {
 public:
  static constexpr bool kHasAllWindows = true;

  INFINI_INLINE FloatChannels(const DepthwiseBlock& block, int64_t channel, Lanes lanes)
      : bias_(block.bias != nullptr ? Load(block.bias + channel, lanes) : Zeros()),
        bounds_(block.bounds != nullptr ? *block.bounds : kUnbounded),
        input_(static_cast<const float*>(block.input) + channel),
        residual_(block.residual != nullptr ? block.residual + channel : nullptr),
        output_(static_cast<float*>(block.output) + channel),
        lanes_(lanes) {}

  INFINI_INLINE Vector Read(int64_t offset) const { return Load(input_ + offset, lanes_); }

  INFINI_INLINE Vector WithResidual(Vector sum, int64_t offset) const {
    return residual_ != nullptr ? hn::Add(sum, Load(residual_ + offset, lanes_)) : sum;
  }

  INFINI_INLINE void Write(Vector sum, int64_t offset, int64_t residual_offset) const {
    const Vector y = hn::Add(WithResidual(sum, residual_offset), bias_);
    Store(Clamp(y, bounds_.low, bounds_.high), output_ + offset, lanes_);
  }

 protected:
  Vector bias_;
  Bounds bounds_;
  const float* input_;
  const float* residual_;
  float* output_;
  Lanes lanes_;
};

template <typename Lanes>
class ByteChannels : FloatChannels<Lanes> {
 public:
  static constexpr bool kHasAllWindows = false;

  INFINI_INLINE ByteChannels(const DepthwiseBlock& block, const DepthwiseBytes& bytes,
                             int64_t channel, Lanes lanes)
      : FloatChannels<Lanes>(block, channel, lanes),
        center_(bytes.input_zero, bytes.is_input_signed),
        whole_bias_(bytes.terms.whole_bias != nullptr
                        ? LoadIntegers(bytes.terms.whole_bias + channel, lanes)
                        : hn::Zero(IntTag())),
        scale_(bytes.terms.has_filter_scales ? Load(bytes.terms.scales + channel, lanes)
                                             : Splat(*bytes.terms.scales)),
        factor_(1 / bytes.terms.quantization.scale),
        encode_(bytes.terms.quantization,
                {this->bounds_.low * factor_, this->bounds_.high * factor_}),
        input_bytes_(static_cast<const uint8_t*>(block.input) + channel),
        output_bytes_(static_cast<uint8_t*>(block.output) + channel),
        result_(bytes.terms.result),
        is_usual_(result_ == GemmResult::kBytes && block.residual == nullptr &&
                  bytes.terms.whole_bias == nullptr),
        steps_per_sum_(hn::Mul(scale_, Splat(factor_))),
        bias_steps_(hn::Mul(this->bias_, Splat(factor_))) {}

  INFINI_INLINE Vector Read(int64_t offset) const {
    return center_(LoadBytes(input_bytes_ + offset, this->lanes_));
  }

  INFINI_INLINE void Write(Vector sum, int64_t offset, int64_t residual_offset) const {
    const Lanes lanes = this->lanes_;
    if (__builtin_expect(is_usual_, 1)) {
      return StoreBytes(encode_(hn::MulAdd(sum, steps_per_sum_, bias_steps_)),
                        output_bytes_ + offset, lanes);
    }
    const IntVector whole = hn::Add(hn::ConvertTo(IntTag(), sum), whole_bias_);
    if (result_ == GemmResult::kSums)
      return Store(hn::BitCast(kTag, whole), this->output_ + offset, lanes);
    const Vector real = this->WithResidual(
        hn::MulAdd(hn::ConvertTo(kTag, whole), scale_, this->bias_), residual_offset);
    if (result_ == GemmResult::kBytes)
      return StoreBytes(encode_(hn::Mul(real, Splat(factor_))), output_bytes_ + offset, lanes);
    Store(Clamp(real, this->bounds_.low, this->bounds_.high), this->output_ + offset, lanes);
  }

 private:
  Centerer center_;
  IntVector whole_bias_;
  Vector scale_;
  float factor_;
  Encoder encode_;
  const uint8_t* input_bytes_;
  uint8_t* output_bytes_;
  GemmResult result_;
  bool is_usual_;
  Vector steps_per_sum_;
  Vector bias_steps_;
};

// The part of one output row's window that lies inside the image, for one vector of channels.
struct WindowRows {
  int64_t offset;
  const float* weights;
  int64_t count;
  int64_t step;
};

// These add the window's rows to kPixels sums. `origin` is the first one's first column, which may
// lie in the padding.
struct AnyWindow {
  template <int kPixels, typename Format>
  static INFINI_INLINE void AddRows(const DepthwiseBlock& block, const WindowRows& rows,
                                    int64_t origin, const Format& format, Vector* sums) {
    const SlidingAxis& across = block.across;
    for (int64_t y = 0; y < rows.count; ++y) {
      for (int64_t tap = 0; tap < across.window; ++tap) {
        const Vector weight = Load(rows.weights + (y * across.window + tap) * kLanes);
        INFINI_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int64_t column = origin + pixel * across.stride + tap * across.dilation;
          if (column < 0 || column >= across.input) continue;
          sums[pixel] =
              hn::MulAdd(format.Read(rows.offset + y * rows.step + column * block.input_pitch),
                         weight, sums[pixel]);
        }
      }
    }
  }
};

// A window known at compile time, where neighbouring outputs share each input that is loaded.
template <int kWidth, int kStride>
struct FixedWindow {
  template <int kPixels, typename Format>
  static INFINI_INLINE void AddRows(const DepthwiseBlock& block, const WindowRows& rows,
                                    int64_t origin, const Format& format, Vector* sums) {
    constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
    const auto columns_below = [&](int64_t bound) INFINI_INLINE_LAMBDA {
      const int64_t count = bound - origin;
      return count <= 0 ? 0U : (1U << (count < kColumns ? count : kColumns)) - 1;
    };
    unsigned inside = columns_below(block.across.input) & ~columns_below(0);
    const float* weights = rows.weights;
    int64_t row_offset = rows.offset + origin * block.input_pitch;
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
        const Vector value = format.Read(offset);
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
template <typename Window, int kPixels, typename Format>
INFINI_INLINE void ComputeRun(const DepthwiseBlock& block, const WindowRows& rows, int64_t y,
                              int64_t x, int64_t done, const Format& format) {
  const int64_t first_pixel = y * block.across.output + x;
  Vector sums[kPixels];
  INFINI_UNROLL
  for (Vector& sum : sums) {
    sum = Zeros();
  }
  Window::template AddRows<kPixels>(block, rows, x * block.across.stride - block.across.pad_begin,
                                    format, sums);
  int64_t offset = y * block.output_row_pitch + x * block.output_pitch;
  INFINI_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, offset += block.output_pitch) {
    asm("" : "+r"(offset));
    if (__builtin_expect(pixel < done, 0)) continue;
    format.Write(sums[pixel], offset, (first_pixel + pixel) * block.residual_pitch);
  }
}

template <typename Window, int kPixels, typename Format>
__attribute__((noinline)) void ComputePlane(const DepthwiseBlock& shared, const float* weights,
                                            const Format& shared_format) {
  // Copies, which stores to the output cannot alias.
  const DepthwiseBlock block = shared;
  const Format format = shared_format;
  const SlidingAxis& down = block.down;
  const int64_t width = block.across.output;
  const int64_t row_floats = block.across.input * block.input_pitch;
  for (int64_t y = block.first_row; y < block.end_row; ++y) {
    int64_t top = y * down.stride - down.pad_begin;
    WindowRows rows{0, weights, down.window, down.dilation * row_floats};
    for (; top < 0 && rows.count > 0; top += down.dilation, --rows.count) {
      rows.weights += block.across.window * kLanes;
    }
    while (rows.count > 0 && top + (rows.count - 1) * down.dilation >= down.input) {
      --rows.count;
    }
    rows.offset = top * row_floats;
    // The last run steps back to end with the row, and computes some pixels again.
    for (int64_t x = 0; x < width; x += kPixels) {
      const int64_t first = x + kPixels <= width ? x : width - kPixels;
      ComputeRun<Window, kPixels>(block, rows, y, first, x - first, format);
    }
  }
}

template <typename Format>
void ComputeChannels(const DepthwiseBlock& block, int64_t channel, const Format& format) {
  const SlidingAxis& across = block.across;
  const auto compute = [&]<typename Window>(Window) {
    ComputePlane<Window, kRunPixels>(block, block.weights + channel * block.taps, format);
  };
  const auto is = [&](int width, int stride) {
    return across.dilation == 1 && across.window == width && across.stride == stride;
  };
  if (across.output < kRunPixels)
    return ComputePlane<AnyWindow, 1>(block, block.weights + channel * block.taps, format);
  if (is(3, 1)) return compute(FixedWindow<3, 1>());
  if (is(3, 2)) return compute(FixedWindow<3, 2>());
  if (is(5, 1)) return compute(FixedWindow<5, 1>());
  if constexpr (Format::kHasAllWindows) {
    if (is(2, 1)) return compute(FixedWindow<2, 1>());
    if (is(5, 2)) return compute(FixedWindow<5, 2>());
    if (is(7, 1)) return compute(FixedWindow<7, 1>());
  }
  compute(AnyWindow());
}

}  // namespace

void ComputeDepthwise(const DepthwiseBlock& block) {
  ForEachVector(block.channels, [&](int64_t channel, auto lanes) {
    ComputeChannels(block, channel, FloatChannels(block, channel, lanes));
  });
}

void ComputeDepthwiseBytes(const DepthwiseBlock& block, const DepthwiseBytes& bytes) {
  ForEachVector(block.channels, [&](int64_t channel, auto lanes) {
    ComputeChannels(block, channel, ByteChannels(block, bytes, channel, lanes));
  });
}

}  // namespace infini::cpu::INFINI_ISA
