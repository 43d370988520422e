// The float32 tile, whose epilogue stays in registers.
#include "kernels/cpu/simd/tile.h"

namespace infini::cpu::INFINI_ISA {
namespace {

struct FloatStep : PlainStep {
  static constexpr int kNarrowSteps = 4;
};

template <int kRows, int kVectors, typename Last>
class FloatTile : public Tile<FloatStep, kRows, kVectors, Last> {
 public:
  INFINI_INLINE explicit FloatTile(Last last) : Tile<FloatStep, kRows, kVectors, Last>(last) {
    this->ForEach([](Vector& sum, int, int64_t, auto) INFINI_INLINE_LAMBDA { sum = Zeros(); });
  }

  INFINI_INLINE void Scale(float factor) {
    this->ForEach([&](Vector& sum, int, int64_t, auto)
                      INFINI_INLINE_LAMBDA { sum = hn::Mul(sum, Splat(factor)); });
  }

  // Some cores add in units of their own, beside those that multiply.
  INFINI_INLINE void Add(const float* data, int64_t pitch) {
    this->ForEach([&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::Add(sum, Load(data + row * pitch + column, part));
    });
  }

  INFINI_INLINE void AddScaled(const float* data, int64_t pitch, float factor) {
    this->ForEach([&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::MulAdd(Load(data + row * pitch + column, part), Splat(factor), sum);
    });
  }

  INFINI_INLINE void Limit(const Bounds bounds) {
    this->ForEach([&](Vector& sum, int, int64_t, auto)
                      INFINI_INLINE_LAMBDA { sum = AtLeast(sum, Splat(bounds.low)); });
    if (bounds.high == kUnbounded.high) return;
    this->ForEach([&](Vector& sum, int, int64_t, auto)
                      INFINI_INLINE_LAMBDA { sum = AtMost(sum, Splat(bounds.high)); });
  }

  // A tile's rows are too far apart for the hardware to foresee them.
  INFINI_INLINE void Prefetch(const float* source, int64_t pitch) {
    this->ForEach([&](Vector&, int row, int64_t column, auto) INFINI_INLINE_LAMBDA {
      if (column % kWordsPerLine == 0) __builtin_prefetch(source + row * pitch + column);
    });
  }
};

template <int kRows, int kVectors, typename Last>
__attribute__((noinline)) void ComputeTiles(const GemmStrip& strip, Last last) {
  const char* prefetch = strip.prefetch;
  const Epilogue& epilogue = strip.epilogue;
  for (int64_t row = 0; row < strip.row_count; row += kRows) {
    float* const output = static_cast<float*>(strip.output) + row * strip.output_pitch;
    const float* const residual =
        epilogue.residual != nullptr ? epilogue.residual + row * strip.residual_pitch : nullptr;
    FloatTile<kRows, kVectors, Last> tile(last);
    tile.Prefetch(output, strip.output_pitch);
    if (residual != nullptr) tile.Prefetch(residual, strip.residual_pitch);
    tile.AddProducts(strip, strip.rows + row, prefetch);
    if (epilogue.alpha != 1) tile.Scale(epilogue.alpha);
    // Addends come after the products, which a large one would otherwise round away.
    if (strip.accumulate) tile.Add(output, strip.output_pitch);
    if (epilogue.bias != nullptr) tile.Add(epilogue.bias, 0);
    if (residual != nullptr) tile.AddScaled(residual, strip.residual_pitch, epilogue.beta);
    if (epilogue.bounds != nullptr) tile.Limit(*epilogue.bounds);
    tile.Write(output, strip.output_pitch);
  }
}

template <typename Step, int kRows, int kVectors>
struct FloatStrip {
  static void Compute(const GemmStrip& strip) {
    const int64_t last_lanes = strip.columns - (kVectors - 1) * kLanes;
    // Masks cost nothing with AVX-512, so one form serves there.
    if (HWY_TARGET > HWY_AVX3 && (kLanes == 1 || last_lanes == kLanes)) {
      ComputeTiles<kRows, kVectors>(strip, Whole{});
    } else {
      ComputeTiles<kRows, kVectors>(strip, Part{last_lanes});
    }
  }
};

}  // namespace

constinit const GemmKernels kGemmKernels{
    kLanes, kPanelWidth,
    WithStrips<FloatStep, FloatStrip>({"fma", Factors::kFloat32, Extension::kNone})};

}  // namespace infini::cpu::INFINI_ISA
