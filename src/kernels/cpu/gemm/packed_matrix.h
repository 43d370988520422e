// The forms in which the GEMM reads a float32 B.
#pragma once

#include <string>

#include "infini/ops/layout.h"
#include "kernels/cpu/gemm/tiles.h"

namespace infini::cpu {

inline constexpr int64_t kFloatsPerLine = 16;

// Packed B is a row of panels, each [depth][panel_width]. The last panel is only as wide as the
// whole vectors that it needs. With a tile to round for, RoundedPanels follow them.
int64_t PackedFloats(int64_t depth, int64_t columns, const GemmTile* rounding = nullptr);
int64_t PanelWidth(int64_t panel, int64_t columns);
std::string PanelFormat(std::string_view kind, const GemmTile* rounding = nullptr);

// Fills the packed rows from `first_row` on with `source`, which is [rows, columns].
void PackRows(const void* source, FloatType type, const ops::Layout& layout, int64_t first_row,
              int64_t depth, float* packed);

// From [filters, channels, taps...] to [vector of filters][channel][tap][lane].
void PackFilterVectors(const float* weight, const ops::Layout& layout, float* packed);

// The depth is cut evenly into K blocks, which start at whole words of any kind.
int64_t KBlockCount(int64_t depth);
int64_t KBlockStart(int64_t block, int64_t depth);

// Whether the tile saves more on a row of A than rounding that row costs.
bool IsWorthRounding(const GemmTile& tile, int64_t depth, int64_t columns);
// The rows of A that it takes to pay for rounding B in each run.
inline constexpr int64_t kRowsWorthRounding = 64;

const RoundingKernels& RoundingFor(const GemmTile& tile);

// The 16-bit copy of a packed B. The float32 panels stay, for what rounding would spoil. Each K
// block of each panel is a row of scales and then its words.
class RoundedPanels {
 public:
  RoundedPanels(int64_t depth, int64_t columns);

  int64_t end() const;
  // From the start of the packed B.
  int64_t OffsetOf(int64_t panel, int64_t k_block) const;
  void Fill(const GemmTile& tile, float* packed) const;

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t start_;
  int64_t word_rows_;
};

}  // namespace infini::cpu
