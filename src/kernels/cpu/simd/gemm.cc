// The register tile behind matmul and convolution.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

constexpr int TileRows(int vectors) {
  if (vectors > kPanelVectors) return 0;
  if (vectors < kPanelVectors) return 8;
  return kHas32Registers || HWY_TARGET == HWY_AVX2 ? 6 : 4;
}

constexpr int64_t kLineBytes = 64;
constexpr int64_t kFloatsPerLine = kLineBytes / sizeof(float);

// Narrow panels take several steps per turn of the loop, to spread its cost over enough arithmetic.
constexpr int StepsPerTurn(int vectors) { return vectors > 2 ? 1 : 4; }

// `Last` is Whole or Part, for the last vector of each row.
template <int kRows, int kVectors, typename Last>
class Tile {
 public:
  INFINI_INLINE explicit Tile(Last last) : last_(last) {}

  INFINI_INLINE void Clear() {
    ForEach([](Vector& sum, int, int64_t, auto) INFINI_INLINE_LAMBDA { sum = Zeros(); });
  }

  INFINI_INLINE void Scale(float factor) {
    ForEach([&](Vector& sum, int, int64_t, auto)
                INFINI_INLINE_LAMBDA { sum = hn::Mul(sum, Splat(factor)); });
  }

  // Some cores add in units of their own, beside those that multiply.
  INFINI_INLINE void Add(const float* data, int64_t pitch) {
    ForEach([&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::Add(sum, Load(data + row * pitch + column, part));
    });
  }

  INFINI_INLINE void AddScaled(const float* data, int64_t pitch, float factor) {
    ForEach([&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::MulAdd(Load(data + row * pitch + column, part), Splat(factor), sum);
    });
  }

  INFINI_INLINE void Limit(const Bounds bounds) {
    ForEach([&](Vector& sum, int, int64_t, auto)
                INFINI_INLINE_LAMBDA { sum = AtLeast(sum, Splat(bounds.low)); });
    if (bounds.high == kUnbounded.high) return;
    ForEach([&](Vector& sum, int, int64_t, auto)
                INFINI_INLINE_LAMBDA { sum = AtMost(sum, Splat(bounds.high)); });
  }

  INFINI_INLINE void Write(float* target, int64_t pitch) {
    ForEach([&](Vector& sum, int row, int64_t column, auto part)
                INFINI_INLINE_LAMBDA { Store(sum, target + row * pitch + column, part); });
  }

  // A tile's rows are too far apart for the hardware to foresee them.
  INFINI_INLINE void Prefetch(const float* source, int64_t pitch) {
    ForEach([&](Vector&, int row, int64_t column, auto) INFINI_INLINE_LAMBDA {
      if (column % kFloatsPerLine == 0) __builtin_prefetch(source + row * pitch + column);
    });
  }

  // Leaves `prefetch` where the next tile goes on.
  INFINI_INLINE void AddProducts(const GemmStrip& strip, const float* const* row_starts,
                                 const char*& prefetch) {
    constexpr int kSteps = StepsPerTurn(kVectors);
    const int64_t wanted_step = strip.prefetch_step * kSteps;
    const int64_t prefetch_step = wanted_step < kLineBytes ? wanted_step : kLineBytes;
    const float* panel = strip.panel;
    const float* rows[kRows];
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      rows[row] = row_starts[row];
    }
    for (int64_t segment = 0; segment < strip.segment_count; ++segment) {
      int64_t k = strip.segments[segment].offset;
      const int64_t end = k + strip.segments[segment].depth;
      // Unless GCC knows how hot this loop is, it leaves sums on the stack.
      for (; __builtin_expect_with_probability(k + kSteps <= end, 1, 0.999); k += kSteps) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += prefetch_step;
        INFINI_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          AddStep(rows, k + step, panel);
        }
      }
      for (; kSteps > 1 && k < end; ++k) {
        AddStep(rows, k, panel);
      }
    }
  }

 private:
  // Calls visit(sum, row, column, Whole or Part) for each vector of the tile.
  template <typename Visit>
  INFINI_INLINE void ForEach(const Visit& visit) {
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors - 1; ++vector) {
        visit(sums_[row][vector], row, vector * kLanes, Whole{});
      }
      visit(sums_[row][kVectors - 1], row, (kVectors - 1) * kLanes, last_);
    }
  }

  INFINI_INLINE void AddStep(const float* const* rows, int64_t k, const float*& panel) {
    Vector b[kVectors];
    INFINI_UNROLL
    for (Vector& vector : b) {
      // The panel lives in the second-level cache, from which Intel's cores fetch too late.
      if (HWY_TARGET <= HWY_AVX3) __builtin_prefetch(panel + 8 * kFloatsPerLine);
      vector = Load(panel);
      panel += kLanes;
    }
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector a = Splat(rows[row][k]);
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Accumulate(sums_[row][vector], a, b[vector]);
      }
    }
  }

  Vector sums_[kRows][kVectors];
  Last last_;
};

template <int kRows, int kVectors, typename Last>
__attribute__((noinline)) void ComputeTiles(const GemmStrip& strip, Last last) {
  const char* prefetch = strip.prefetch;
  const Epilogue& epilogue = strip.epilogue;
  for (int64_t row = 0; row < strip.row_count; row += kRows) {
    float* const output = strip.output + row * strip.output_pitch;
    const float* const residual =
        epilogue.residual != nullptr ? epilogue.residual + row * strip.residual_pitch : nullptr;
    Tile<kRows, kVectors, Last> tile(last);
    tile.Prefetch(output, strip.output_pitch);
    if (residual != nullptr) tile.Prefetch(residual, strip.residual_pitch);
    tile.Clear();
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

template <int kRows, int kVectors>
void ComputeStrip(const GemmStrip& strip) {
  const int64_t last_lanes = strip.columns - (kVectors - 1) * kLanes;
  // Masks cost nothing with AVX-512, so one form serves there.
  if (HWY_TARGET > HWY_AVX3 && (kLanes == 1 || last_lanes == kLanes)) {
    ComputeTiles<kRows, kVectors>(strip, Whole{});
  } else {
    ComputeTiles<kRows, kVectors>(strip, Part{last_lanes});
  }
}

template <int kVectors = 1, int kRows = 1>
constexpr void AddTiles(GemmKernels& kernels) {
  kernels.tile_rows[kVectors - 1] = kRows;
  kernels.strips[kVectors - 1][kRows - 1] = ComputeStrip<kRows, kVectors>;
  if constexpr (kRows < TileRows(kVectors)) {
    AddTiles<kVectors, kRows + 1>(kernels);
  } else if constexpr (kVectors < kPanelVectors) {
    AddTiles<kVectors + 1, 1>(kernels);
  }
}

constexpr GemmKernels MakeKernels() {
  GemmKernels kernels{kLanes, kPanelVectors * kLanes, {}, {}};
  AddTiles(kernels);
  return kernels;
}

}  // namespace

constinit const GemmKernels kGemmKernels = MakeKernels();

}  // namespace infini::cpu::INFINI_ISA
