// The register tile behind matmul and convolution, and the packing of its B panels.
#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {
namespace {

// A tile keeps rows x vectors sums, one row of the panel and one value of A in registers.
constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kPanelVectors = kHas32Registers ? 4 : 2;

constexpr int TileRows(int vectors) {
  if (vectors > kPanelVectors) return 0;
  if (vectors < kPanelVectors) return 8;
  return kHas32Registers || HWY_TARGET == HWY_AVX2 ? 6 : 4;
}

template <int kRows, int kVectors>
struct Sums {
  Vector at[kRows][kVectors];

  // Calls visit(sum, row, column, Whole or Part) for each vector of the tile.
  template <typename Visit>
  INFINI_INLINE void ForEach(int64_t columns, const Visit& visit) {
    constexpr int kLast = kVectors - 1;
    INFINI_UNROLL
    for (int row = 0; row < kRows; ++row) {
      INFINI_UNROLL
      for (int vector = 0; vector < kLast; ++vector) {
        visit(at[row][vector], row, vector * kLanes, Whole{});
      }
      visit(at[row][kLast], row, kLast * kLanes, Part{columns - kLast * kLanes});
    }
  }
};

template <int kRows, int kVectors>
INFINI_INLINE void AddProducts(const GemmTile& tile, Sums<kRows, kVectors>& sums) {
  const float* panel = tile.panel;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  const float* rows[kRows];
  INFINI_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = tile.rows[row];
  }
  for (int64_t segment = 0; segment < tile.segment_count; ++segment) {
    int64_t k = tile.segments[segment].offset;
    const int64_t end = k + tile.segments[segment].depth;
    do {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
      Vector b[kVectors];
      INFINI_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        b[vector] = Load(panel + vector * kLanes);
      }
      panel += kVectors * kLanes;
      INFINI_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vector a = Splat(rows[row][k]);
        INFINI_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          sums.at[row][vector] = hn::MulAdd(a, b[vector], sums.at[row][vector]);
        }
      }
    } while (++k != end);
  }
}

template <int kRows, int kVectors>
void ComputeTile(const GemmTile& tile) {
  const int64_t columns = tile.columns;
  float* const output = tile.output;
  const int64_t output_pitch = tile.output_pitch;
  const float* const residual = tile.residual;
  const int64_t residual_pitch = tile.residual_pitch;
  Sums<kRows, kVectors> sums;

  if (tile.accumulate) {
    sums.ForEach(columns, [&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = Load(output + row * output_pitch + column, part);
    });
  } else {
    sums.ForEach(columns, [](Vector& sum, int, int64_t, auto) INFINI_INLINE_LAMBDA { sum = Zeros(); });
  }

  // The rows are too far apart for the hardware to foresee these.
  sums.ForEach(columns, [&](Vector&, int row, int64_t column, auto) INFINI_INLINE_LAMBDA {
    if (column % 16 != 0) return;
    __builtin_prefetch(output + row * output_pitch + column, 1);
    if (residual != nullptr) __builtin_prefetch(residual + row * residual_pitch + column);
  });

  AddProducts(tile, sums);

  // The bias comes after the products, which a large one would otherwise round away.
  if (const float* const bias = tile.bias; bias != nullptr) {
    sums.ForEach(columns, [&](Vector& sum, int, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::Add(sum, Load(bias + column, part));
    });
  }
  if (residual != nullptr) {
    sums.ForEach(columns, [&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
      sum = hn::Add(sum, Load(residual + row * residual_pitch + column, part));
    });
  }
  if (tile.bounds != nullptr) {
    const Bounds bounds = *tile.bounds;
    sums.ForEach(columns, [&](Vector& sum, int, int64_t, auto) INFINI_INLINE_LAMBDA {
      sum = Clamp(sum, bounds.low, bounds.high);
    });
  }
  sums.ForEach(columns, [&](Vector& sum, int row, int64_t column, auto part) INFINI_INLINE_LAMBDA {
    Store(sum, output + row * output_pitch + column, part);
  });
}

// Transposes whole 4x4 blocks of a source that is contiguous in depth. Returns the depth covered.
int64_t PackFourColumns(const float* source, int64_t column_step, int64_t depth, int64_t width,
                        float* panel) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> quad;
  for (; k + 4 <= depth; k += 4) {
    const auto column = [&](int index) { return hn::LoadU(quad, source + index * column_step + k); };
    const auto low01 = hn::InterleaveLower(quad, column(0), column(1));
    const auto low23 = hn::InterleaveLower(quad, column(2), column(3));
    const auto high01 = hn::InterleaveUpper(quad, column(0), column(1));
    const auto high23 = hn::InterleaveUpper(quad, column(2), column(3));
    hn::StoreU(hn::ConcatLowerLower(quad, low23, low01), quad, panel + k * width);
    hn::StoreU(hn::ConcatUpperUpper(quad, low23, low01), quad, panel + (k + 1) * width);
    hn::StoreU(hn::ConcatLowerLower(quad, high23, high01), quad, panel + (k + 2) * width);
    hn::StoreU(hn::ConcatUpperUpper(quad, high23, high01), quad, panel + (k + 3) * width);
  }
#else
  (void)source, (void)column_step, (void)depth, (void)width, (void)panel;
#endif
  return k;
}

void PackPanel(const float* source, int64_t depth_step, int64_t column_step, int64_t depth,
               int64_t columns, float* panel) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  if (column_step == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      ForEachVector(columns, [&](int64_t column, auto part) {
        Store(Load(source + k * depth_step + column, part), panel + k * width + column);
      });
    }
    return;
  }
  for (int64_t first = 0; first < width; first += 4) {
    const bool is_block = depth_step == 1 && first + 4 <= columns;
    int64_t k = is_block ? PackFourColumns(source + first * column_step, column_step, depth, width,
                                           panel + first)
                         : 0;
    for (; k < depth; ++k) {
      for (int64_t column = first; column < first + 4 && column < width; ++column) {
        panel[k * width + column] =
            column < columns ? source[k * depth_step + column * column_step] : 0.0F;
      }
    }
  }
}

template <int kVectors = 1, int kRows = 1>
constexpr void AddTiles(GemmKernels& kernels) {
  kernels.tile_rows[kVectors - 1] = kRows;
  kernels.tiles[kVectors - 1][kRows - 1] = ComputeTile<kRows, kVectors>;
  if constexpr (kRows < TileRows(kVectors)) {
    AddTiles<kVectors, kRows + 1>(kernels);
  } else if constexpr (kVectors < kPanelVectors) {
    AddTiles<kVectors + 1, 1>(kernels);
  }
}

constexpr GemmKernels MakeKernels() {
  GemmKernels kernels{kLanes, kPanelVectors * kLanes, {}, {}, PackPanel};
  AddTiles(kernels);
  return kernels;
}

}  // namespace

constinit const GemmKernels kGemmKernels = MakeKernels();

}  // namespace infini::cpu::INFINI_ISA
