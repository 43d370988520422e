// Lays B out in the panels that the GEMM's tile reads.
#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {
namespace {

INFINI_INLINE int64_t WholeVectors(int64_t columns) {
  return (columns + kLanes - 1) / kLanes * kLanes;
}

// Several rows at a time and across all panels, so that the source is read in long streams.
template <typename T>
void PackContiguousRows(const T* source, const PackBlock& block) {
  constexpr int64_t kRows = 8;
  const int64_t pitch = block.depth_step;
  for (int64_t top = 0; top < block.depth; top += kRows) {
    const int64_t bottom = top + kRows < block.depth ? top + kRows : block.depth;
    int64_t first = 0;
    for (; first + kPanelWidth <= block.columns; first += kPanelWidth) {
      float* panel = block.packed + first * block.packed_depth + block.first_row * kPanelWidth;
      for (int64_t k = top; k < bottom; ++k) {
        __builtin_prefetch(source + (k + kRows) * pitch + first);
        INFINI_UNROLL
        for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
          Store(Load(source + k * pitch + first + column), panel + k * kPanelWidth + column);
        }
      }
    }
    const int64_t width = WholeVectors(block.columns - first);
    float* panel = block.packed + first * block.packed_depth + block.first_row * width;
    for (int64_t k = top; k < bottom; ++k) {
      ForEachVector(block.columns - first, [&](int64_t column, auto part) {
        Store(Load(source + k * pitch + first + column, part), panel + k * width + column);
      });
    }
  }
}

// Transposes whole 4x4 blocks of a source that is contiguous in depth. Returns the depth covered.
int64_t PackFourColumns(const float* source, int64_t column_step, int64_t depth, int64_t width,
                        float* panel) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> quad;
  for (; k + 4 <= depth; k += 4) {
    const auto column = [&](int index) {
      return hn::LoadU(quad, source + index * column_step + k);
    };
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

// One panel, from any strides.
void PackColumns(const float* source, int64_t depth_step, int64_t column_step, int64_t depth,
                 int64_t columns, float* panel) {
  const int64_t width = WholeVectors(columns);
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

// One panel of a 16-bit float, which is widened in stretches that fit the first-level cache.
template <typename Half>
void PackColumns(const Half* source, int64_t depth_step, int64_t column_step, int64_t depth,
                 int64_t columns, float* panel) {
  constexpr int64_t kStretch = 4096 / kPanelWidth;
  float wide[kPanelWidth][kStretch];
  for (int64_t top = 0; top < depth; top += kStretch) {
    const int64_t count = depth - top < kStretch ? depth - top : kStretch;
    for (int64_t column = 0; column < columns; ++column) {
      const Half* from = source + top * depth_step + column * column_step;
      Half gathered[kStretch];
      for (int64_t k = 0; depth_step != 1 && k < count; ++k) {
        gathered[k] = from[k * depth_step];
      }
      if (depth_step != 1) from = gathered;
      ForEachVector(count,
                    [&](int64_t k, auto part) { Store(Load(from + k, part), wide[column] + k); });
    }
    PackColumns(&wide[0][0], 1, kStretch, count, columns, panel + top * WholeVectors(columns));
  }
}

template <typename T>
void Pack(const PackBlock& block) {
  const auto* source = static_cast<const T*>(block.source);
  if (block.column_step == 1) return PackContiguousRows(source, block);
  for (int64_t first = 0; first < block.columns; first += kPanelWidth) {
    const int64_t columns =
        block.columns - first < kPanelWidth ? block.columns - first : kPanelWidth;
    PackColumns(
        source + first * block.column_step, block.depth_step, block.column_step, block.depth,
        columns,
        block.packed + first * block.packed_depth + block.first_row * WholeVectors(columns));
  }
}

}  // namespace

constinit const PackKernels kPackKernels{INFINI_BY_TYPE(Pack)};

}  // namespace infini::cpu::INFINI_ISA
