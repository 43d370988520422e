// The GEMM driver that matmul and convolution share: blocking, threads and the epilogue.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infini/ops/layout.h"
#include "kernels/cpu/elementwise/activation.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {

inline constexpr int64_t kFloatsPerLine = 16;
// Blocks come in multiples of this, which every tile's number of rows divides.
inline constexpr int64_t kRowUnit = 24;

// Packed B is a row of panels, each [depth][panel_width]. The last panel is only as wide as the
// whole vectors that it needs.
int64_t PackedFloats(int64_t depth, int64_t columns);
std::string PanelFormat(std::string_view kind);

// Fills the packed rows from `first_row` on with `source`, which is [rows, columns].
void PackRows(const void* source, FloatType type, const ops::Layout& layout, int64_t first_row,
              int64_t depth, float* packed);

// From [filters, channels, taps...] to [vector of filters][channel][tap][lane].
void PackFilterVectors(const float* weight, const ops::Layout& layout, float* packed);

// Rows dealt out evenly to the tiles for one panel, since a last tile of one or two rows would
// stall on latency. That makes one strip of taller tiles and one of shorter ones.
class TileDeal {
 public:
  struct Strip {
    int64_t first_row;
    int64_t rows;
    int64_t tiles;
    void (*compute)(const GemmStrip&);
  };

  TileDeal(int64_t rows, int64_t columns);

  std::span<const Strip> strips() const { return {strips_.data(), strip_count_}; }
  // With which the tiles, going through `depth`, share the fetching of so many floats.
  int64_t PrefetchStep(int64_t floats, int64_t depth) const;

 private:
  int64_t tiles_;
  std::array<Strip, 2> strips_{};
  size_t strip_count_ = 0;
};

// A batch of products A * B. The rows of A are pointers, and each row's inner dimension is the same
// list of segments, which is how a convolution reads its windows without an im2col buffer.
struct GemmShape {
  ops::Layout rows;  // Where each row of A starts; its element count is M.
  std::vector<Segment> segments;
  int64_t columns;
  int64_t output_pitch;
  int64_t residual_pitch;

  // Where each product of the batch starts: layouts of one shape.
  struct Batch {
    ops::Layout a, b, output, residual;
    int64_t bias_step = 0;
    // The products lie side by side in each row, as the groups of a convolution do.
    bool shares_rows = false;
  } batch;

  // output = activation(alpha * A * B + bias + beta * residual)
  float alpha = 1;
  float beta = 1;

  // If B is not packed, it has this type and these strides, and A has one segment.
  bool b_is_packed = true;
  FloatType b_type = kFloat32;
  int64_t b_depth_step = 0;
  int64_t b_column_step = 0;
  // The form of a packed B that is not float32, without its pointers. A then has one segment.
  std::optional<Panels> encoded_b = {};
  // If set, the output's rows come in runs of equal length, which start at these places. There is
  // no residual then.
  std::optional<ops::Layout> output_runs = {};
};

struct GemmData {
  const float* a;
  const void* b;
  const float* bias;      // May be null.
  const float* residual;  // May be null, or the output.
  float* output;
  float* workspace;
  const void* scales = nullptr;  // For a quantised B.
  const void* zeros = nullptr;
  int64_t first_channel = 0;  // That of column 0, for the activation.

  // Moved on to one product of the batch.
  GemmData ForProduct(const GemmShape& shape, int64_t product) const;
  Panels PanelsOf(Panels form) const;
};

// The inner dimension is never split between threads, so results do not depend on their number.
class Gemm {
 public:
  Gemm(GemmShape shape, Activation activation, int threads);

  int64_t workspace_floats() const { return scratch_floats_ * threads_; }
  void Run(const GemmData& data) const;

 private:
  // Consecutive segments whose panel stays in the cache while it meets every row of a block.
  struct KBlock {
    int64_t first_segment;
    int64_t segment_count;
    int64_t first_depth;
    int64_t depth;
  };

  // Some rows, and the panels of one K block that they meet.
  struct Block {
    const float* const* rows;
    int64_t first_row;
    int64_t row_count;
    int64_t first_panel;
    int64_t end_panel;
    size_t k_block;
  };

  void CutIntoKBlocks();
  void ChooseBlocks();
  void ChooseBlocksForPacking(int64_t wanted_tasks);
  void RunTask(const GemmData& data, int64_t task, int worker) const;
  void PackKBlock(const GemmData& data, const Block& block) const;
  void CopyRows(const GemmData& data, const Block& block, const float** rows) const;
  template <typename Visit>
  void ForEachOutputRun(const GemmData& data, const Block& block, const Visit& visit) const;
  const float* ResidualAt(const GemmData& data, int64_t row, int64_t column) const;
  void RunPanels(const GemmData& data, const Block& block) const;
  void RunPanel(const GemmData& data, const Block& block, int64_t panel) const;
  void RunTiles(const GemmData& data, const Block& block, const TileDeal& deal, int64_t first_row,
                int64_t first_column, float* output, GemmStrip& strip) const;
  const float* WidenPanel(const GemmData& data, const KBlock& k_block, int64_t panel) const;
  int64_t WordRows(int64_t depth) const;
  int64_t PanelWidth(int64_t panel) const;
  const float* PanelOf(const GemmData& data, const Block& block, size_t k_block,
                       int64_t panel) const;
  void AimPrefetch(const GemmData& data, const Block& block, int64_t panel, const TileDeal& deal,
                   GemmStrip& strip) const;

  const GemmKernels* kernels_;
  GemmShape shape_;
  Activation activation_;
  int threads_;
  ops::StridedLoop row_starts_;
  std::vector<Segment> segments_;
  std::vector<KBlock> k_blocks_;
  int64_t depth_ = 0;
  int64_t values_per_word_ = 1;  // In a packed B.
  int64_t panels_ = 0;
  int64_t block_rows_ = 0;
  int64_t row_blocks_ = 0;
  // A task is one group of row blocks and one of panels.
  int64_t row_groups_ = 0;
  int64_t panel_groups_ = 0;
  bool panels_outermost_ = false;
  bool streams_rows_ = false;
  int64_t copied_pitch_ = 0;  // 0 if A is read in place.
  int64_t scratch_floats_ = 0;
};

}  // namespace infini::cpu
