#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"

namespace infini::cpu {
namespace {

constexpr int64_t kMaxSlabDepth = 768;
// A block's rows of one slab stay in the second-level cache while the panels pass by.
constexpr int64_t kBlockFloats = int64_t{96} * 1024;
// Blocks come in multiples of this, which every tile's number of rows divides.
constexpr int64_t kRowUnit = 24;
constexpr int64_t kMaxBlockRows = 11 * kRowUnit;
// Multiply-adds below which a task costs more to hand to another thread than to do.
constexpr int64_t kMinTaskWork = int64_t{64} * 1024;
constexpr int64_t kCacheLineBytes = 64;

}  // namespace

int64_t PackedFloats(int64_t depth, int64_t columns) {
  return CheckedMultiply(depth, RoundUp(columns, Simd().gemm->lanes));
}

std::string PanelFormat(std::string_view kind) { return Format("{}.panels.{}", kind, Simd().name); }

void PackRows(const float* source, const ops::Layout& layout, int64_t first_row, int64_t depth,
              float* packed) {
  const GemmKernels& kernels = *Simd().gemm;
  for (int64_t first = 0; first < layout.shape[1]; first += kernels.panel_width) {
    const int64_t columns = std::min(kernels.panel_width, layout.shape[1] - first);
    kernels.pack_panel(source + first * layout.strides[1], layout.strides[0], layout.strides[1],
                       layout.shape[0], columns,
                       packed + first * depth + first_row * RoundUp(columns, kernels.lanes));
  }
}

Gemm::Gemm(GemmShape shape, Activation activation, int threads)
    : kernels_(Simd().gemm),
      shape_(std::move(shape)),
      activation_(std::move(activation)),
      threads_(threads),
      row_starts_({shape_.rows}, ops::StridedLoop::Walk::kRowMajor),
      panels_(CeilDivide(shape_.columns, kernels_->panel_width)) {
  CutIntoSlabs();
  ChooseBlocks();
  if (!shape_.b_is_packed)
    scratch_floats_ = std::min(depth_, kMaxSlabDepth) * kernels_->panel_width;
}

void Gemm::CutIntoSlabs() {
  slabs_.push_back({0, 0, 0, 0});  // Even without any depth, one slab writes the output.
  for (const Segment& segment : shape_.segments) {
    const int64_t pieces = CeilDivide(segment.depth, kMaxSlabDepth);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t begin = segment.depth * piece / pieces;
      const int64_t depth = segment.depth * (piece + 1) / pieces - begin;
      if (slabs_.back().depth + depth > kMaxSlabDepth) {
        slabs_.push_back({std::ssize(segments_), 0, depth_, 0});
      }
      segments_.push_back({segment.offset + begin, depth});
      slabs_.back().segment_count += 1;
      slabs_.back().depth += depth;
      depth_ += depth;
    }
  }
}

void Gemm::ChooseBlocks() {
  const int64_t rows = row_starts_.count();
  const int64_t batch = shape_.batch.output.count();
  const int64_t slab_depth = std::clamp<int64_t>(depth_, 1, kMaxSlabDepth);
  const int64_t row_units = CeilDivide(rows, kRowUnit);
  const int64_t max_units =
      std::min(kMaxBlockRows, kBlockFloats / slab_depth + kRowUnit) / kRowUnit;
  int64_t row_blocks = CeilDivide(row_units, max_units);
  panel_groups_ = 1;

  // Each thread reads all of the operand that is not split, so the larger one is split first.
  // Packing on the way is only done once if the rows stay together.
  panels_outermost_ = shape_.columns > rows || !shape_.b_is_packed;
  if (threads_ > 1) {
    const double work = static_cast<double>(rows * shape_.columns) * static_cast<double>(depth_);
    const auto affordable = static_cast<int64_t>(std::clamp(work / kMinTaskWork, 1.0, 1e9));
    const int64_t wanted = std::min(affordable, CeilDivide(threads_ * ops::kTasksPerThread, batch));
    if (panels_outermost_) {
      panel_groups_ = std::min(panels_, wanted);
      row_blocks = std::clamp(CeilDivide(wanted, panel_groups_), row_blocks, row_units);
    } else {
      row_blocks = std::clamp(wanted, row_blocks, row_units);
      panel_groups_ = std::min(panels_, CeilDivide(wanted, row_blocks));
    }
  }
  block_rows_ = CeilDivide(row_units, row_blocks) * kRowUnit;
  row_blocks_ = CeilDivide(rows, block_rows_);
}

void Gemm::Run(const GemmData& data) const {
  const int64_t tasks = shape_.batch.output.count() * row_blocks_ * panel_groups_;
  ops::ParallelFor(threads_, tasks, [&](int64_t task, int worker) { RunTask(data, task, worker); });
}

void Gemm::RunTask(const GemmData& data, int64_t task, int worker) const {
  const int64_t product = task / (row_blocks_ * panel_groups_);
  const int64_t within = task % (row_blocks_ * panel_groups_);
  const int64_t row_block = panels_outermost_ ? within % row_blocks_ : within / panel_groups_;
  const int64_t group = panels_outermost_ ? within / row_blocks_ : within % panel_groups_;

  const GemmShape::Batch& batch = shape_.batch;
  const GemmData own{
      .a = data.a + batch.a.OffsetOf(product),
      .b = data.b + batch.b.OffsetOf(product),
      .bias = data.bias != nullptr ? data.bias + product * batch.bias_step : nullptr,
      .residual =
          data.residual != nullptr ? data.residual + batch.residual.OffsetOf(product) : nullptr,
      .output = data.output + batch.output.OffsetOf(product),
      .workspace = data.workspace + worker * scratch_floats_,
  };

  std::array<const float*, kMaxBlockRows> rows;
  const int64_t first_row = row_block * block_rows_;
  const Block block{.rows = rows.data(),
                    .first_row = first_row,
                    .row_count = std::min(block_rows_, row_starts_.count() - first_row),
                    .first_panel = panels_ * group / panel_groups_,
                    .end_panel = panels_ * (group + 1) / panel_groups_};
  const float** next_row = rows.data();
  row_starts_.ForEachElement(first_row, first_row + block.row_count,
                             [&](const auto& offsets) { *next_row++ = own.a + offsets[0]; });

  for (size_t slab = 0; slab < slabs_.size(); ++slab) {
    for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
      RunPanel(own, block, slab, panel);
    }
  }
}

int64_t Gemm::PanelWidth(int64_t panel) const {
  if (panel + 1 < panels_) return kernels_->panel_width;
  return RoundUp(shape_.columns - panel * kernels_->panel_width, kernels_->lanes);
}

const float* Gemm::PackedSlab(const float* b, size_t slab_index, int64_t panel) const {
  return b + panel * kernels_->panel_width * depth_ +
         slabs_[slab_index].first_depth * PanelWidth(panel);
}

// Weights usually come from main memory, so each panel's tiles share the work of fetching the next.
void Gemm::AimPrefetch(const GemmData& data, const Block& block, size_t slab_index, int64_t panel,
                       GemmStrip& strip) const {
  size_t next_slab = slab_index;
  int64_t next_panel = panel + 1;
  if (next_panel == block.end_panel) {
    next_slab = (slab_index + 1) % slabs_.size();
    if (next_slab != 0) next_panel = block.first_panel;
  }
  if (next_panel == panels_ || depth_ == 0) return;

  const int64_t tile_rows = kernels_->tile_rows[PanelWidth(panel) / kernels_->lanes - 1];
  const int64_t steps = CeilDivide(block.row_count, tile_rows) * slabs_[slab_index].depth;
  const auto bytes = slabs_[next_slab].depth * PanelWidth(next_panel) * int64_t{sizeof(float)};
  strip.prefetch = reinterpret_cast<const char*>(PackedSlab(data.b, next_slab, next_panel));
  strip.prefetch_step = std::min(CeilDivide(bytes, steps), kCacheLineBytes);
}

void Gemm::RunPanel(const GemmData& data, const Block& block, size_t slab_index,
                    int64_t panel) const {
  const Slab& slab = slabs_[slab_index];
  const bool is_last = slab_index + 1 == slabs_.size();
  const int64_t first_column = panel * kernels_->panel_width;
  GemmStrip strip{};
  strip.segments = segments_.data() + slab.first_segment;
  strip.segment_count = slab.segment_count;
  strip.columns = std::min(kernels_->panel_width, shape_.columns - first_column);
  strip.output_pitch = shape_.output_pitch;
  strip.accumulate = slab_index > 0;
  strip.bias = is_last && data.bias != nullptr ? data.bias + first_column : nullptr;
  strip.residual_pitch = shape_.residual_pitch;
  strip.bounds = is_last ? activation_.bounds() : nullptr;
  strip.panel = shape_.b_is_packed ? PackedSlab(data.b, slab_index, panel) : data.workspace;
  strip.prefetch = reinterpret_cast<const char*>(strip.panel);
  if (shape_.b_is_packed) {
    AimPrefetch(data, block, slab_index, panel, strip);
  } else {
    const int64_t offset =
        slab.first_depth * shape_.b_depth_step + first_column * shape_.b_column_step;
    kernels_->pack_panel(data.b + offset, shape_.b_depth_step, shape_.b_column_step, slab.depth,
                         strip.columns, data.workspace);
  }

  // Rows are dealt out evenly, since a last tile of one or two rows would stall on latency.
  const int64_t width_index = PanelWidth(panel) / kernels_->lanes - 1;
  const int64_t tiles = CeilDivide(block.row_count, kernels_->tile_rows[width_index]);
  const int64_t fewest_rows = block.row_count / tiles;
  const int64_t taller_tiles = block.row_count % tiles;
  const auto run_strip = [&](int64_t first, int64_t tile_count, int64_t tile_rows) {
    if (tile_count == 0) return;
    const int64_t row = block.first_row + first;
    strip.rows = block.rows + first;
    strip.row_count = tile_count * tile_rows;
    strip.output = data.output + row * shape_.output_pitch + first_column;
    if (is_last && data.residual != nullptr) {
      strip.residual = data.residual + row * shape_.residual_pitch + first_column;
    }
    kernels_->strips[width_index][tile_rows - 1](strip);
    if (is_last)
      activation_.ApplyRest(strip.output, strip.output_pitch, strip.row_count, strip.columns);
    strip.prefetch += strip.prefetch_step * slab.depth * tile_count;
  };
  run_strip(0, taller_tiles, fewest_rows + 1);
  run_strip(taller_tiles * (fewest_rows + 1), tiles - taller_tiles, fewest_rows);
}

}  // namespace infini::cpu
