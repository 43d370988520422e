#include "kernels/cpu/gemm/packed_matrix.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/format.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {

int64_t PackedFloats(int64_t depth, int64_t columns, const GemmTile* rounding) {
  if (rounding != nullptr) return RoundedPanels(depth, columns).end();
  return CheckedMultiply(depth, RoundUp(columns, Simd().gemm->lanes));
}

int64_t PanelWidth(int64_t panel, int64_t columns) {
  const GemmKernels& kernels = *Simd().gemm;
  const int64_t left = columns - panel * kernels.panel_width;
  return left >= kernels.panel_width ? kernels.panel_width : RoundUp(left, kernels.lanes);
}

std::string PanelFormat(std::string_view kind, const GemmTile* rounding) {
  const char* copy = "";
  if (rounding != nullptr) copy = rounding->factors == Factors::kInt16 ? "+int16" : "+bfloat16";
  return Format("{}.panels{}.{}", kind, copy, Simd().name);
}

void PackRows(const void* source, FloatType type, const ops::Layout& layout, int64_t first_row,
              int64_t depth, float* packed) {
  Simd().pack->pack[type]({source, layout.strides[0], layout.strides[1], layout.shape[0],
                           layout.shape[1], packed, depth, first_row});
}

void PackFilterVectors(const float* weight, const ops::Layout& layout, float* packed) {
  const int64_t lanes = Simd().gemm->lanes;
  const ops::StridedLoop taps({layout.WithoutAxis(0)}, ops::StridedLoop::Walk::kRowMajor);
  const int64_t depth = taps.count();
  for (int64_t first = 0; first < layout.shape[0]; first += lanes) {
    const int64_t filters = std::min(lanes, layout.shape[0] - first);
    int64_t row = 0;
    taps.ForEachRun(0, depth, [&](const ops::StridedLoop::Offsets& offsets, int64_t length) {
      PackRows(weight + first * layout.strides[0] + offsets[0], kFloat32,
               {{length, filters}, {taps.steps()[0], layout.strides[0]}}, row, depth,
               packed + first * depth);
      row += length;
    });
  }
}

int64_t KBlockCount(int64_t depth) {
  return std::max<int64_t>(CeilDivide(depth, kMaxBlockDepth), 1);
}

int64_t KBlockStart(int64_t block, int64_t depth) {
  constexpr int64_t kUnit = 32;
  return std::min(CeilDivide(depth, kUnit) * block / KBlockCount(depth) * kUnit, depth);
}

// The saving grows with the product of the two sizes, and the cost with each of them. int16 costs
// more, since it reads the row twice and scales the results.
bool IsWorthRounding(const GemmTile& tile, int64_t depth, int64_t columns) {
  constexpr int64_t kFewest = 32;
  if (std::min(depth, columns) < kFewest) return false;
  const int64_t k = std::min(depth, kMaxBlockDepth);
  const int64_t n = std::min(columns, kMaxBlockDepth);
  return tile.factors == Factors::kInt16 ? (k - 16) * (n - 24) >= 4500 : k * n >= 3000;
}

const RoundingKernels& RoundingFor(const GemmTile& tile) {
  return tile.factors == Factors::kInt16 ? *Simd().to_int16 : *Simd().to_bfloat16;
}

RoundedPanels::RoundedPanels(int64_t depth, int64_t columns)
    : depth_(depth),
      columns_(columns),
      start_(RoundUp(PackedFloats(depth, columns), kFloatsPerLine)),
      word_rows_(CeilDivide<int64_t>(depth, 2) + KBlockCount(depth)) {}

int64_t RoundedPanels::end() const {
  return CheckedAdd(start_, RoundUp(PackedFloats(word_rows_, columns_), kFloatsPerLine));
}

int64_t RoundedPanels::OffsetOf(int64_t panel, int64_t k_block) const {
  return start_ + panel * Simd().gemm->panel_width * word_rows_ +
         (KBlockStart(k_block, depth_) / 2 + k_block) * PanelWidth(panel, columns_);
}

void RoundedPanels::Fill(const GemmTile& tile, float* packed) const {
  const int64_t panel_width = Simd().gemm->panel_width;
  for (int64_t panel = 0; panel * panel_width < columns_; ++panel) {
    const int64_t width = PanelWidth(panel, columns_);
    for (int64_t block = 0; block < KBlockCount(depth_); ++block) {
      const int64_t first = KBlockStart(block, depth_);
      RoundingFor(tile).round_panel(packed + panel * panel_width * depth_ + first * width,
                                    KBlockStart(block + 1, depth_) - first, width,
                                    packed + OffsetOf(panel, block));
    }
  }
}

}  // namespace infini::cpu
