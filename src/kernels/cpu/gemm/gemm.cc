#include "kernels/cpu/gemm/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/float_types.h"

namespace infini::cpu {
namespace {

constexpr int64_t kMaxBlockK = 768;
// A block's rows of one K block stay in the second-level cache while the panels pass by.
constexpr int64_t kBlockFloats = int64_t{96} * 1024;
// A B of this size stays there too, if the blocks are small, and then it is A that comes from afar.
constexpr int64_t kResidentFloats = int64_t{160} * 1024;
constexpr int64_t kStreamedBlockFloats = int64_t{24} * 1024;
constexpr int64_t kMaxBlockRows = 11 * kRowUnit;
// Multiply-adds below which a task costs more to hand to another thread than to do.
constexpr int64_t kMinTaskWork = int64_t{64} * 1024;
constexpr int64_t kCacheLineBytes = 64;
// The floats of B that a task packs at a time. For a few rows they stay in the second-level cache.
// More rows are served from the third, in a K block so wide that A is not read too often.
constexpr int64_t kFewRows = 48;
constexpr int64_t kNearKBlockFloats = int64_t{96} * 1024;
constexpr int64_t kFarKBlockFloats = int64_t{1536} * 1024;
// Rows of A that meet this many panels are copied together first, which spares the TLB.
constexpr int64_t kPanelsWorthCopying = 16;
// An activation outside the tile is applied to so many columns at once, to make its rows long.
constexpr int64_t kActivatedColumns = 128;

}  // namespace

int64_t PackedFloats(int64_t depth, int64_t columns) {
  return CheckedMultiply(depth, RoundUp(columns, Simd().gemm->lanes));
}

std::string PanelFormat(std::string_view kind) { return Format("{}.panels.{}", kind, Simd().name); }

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

TileDeal::TileDeal(int64_t rows, int64_t columns) {
  const GemmKernels& kernels = *Simd().gemm;
  const int64_t width_index = CeilDivide(columns, kernels.lanes) - 1;
  tiles_ = CeilDivide(rows, kernels.tile_rows[width_index]);
  int64_t first_row = 0;
  const auto add = [&](int64_t tiles, int64_t height) {
    if (tiles == 0) return;
    strips_[strip_count_++] = {first_row, tiles * height, tiles,
                               kernels.strips[width_index][height - 1]};
    first_row += tiles * height;
  };
  add(rows % tiles_, rows / tiles_ + 1);
  add(tiles_ - rows % tiles_, rows / tiles_);
}

int64_t TileDeal::PrefetchStep(int64_t floats, int64_t depth) const {
  return std::min(CeilDivide(floats * int64_t{sizeof(float)}, tiles_ * depth), kCacheLineBytes);
}

GemmData GemmData::ForProduct(const GemmShape& shape, int64_t product) const {
  const GemmShape::Batch& batch = shape.batch;
  return {
      .a = a + batch.a.OffsetOf(product),
      .b = Advance(b, shape.b_type, batch.b.OffsetOf(product)),
      .bias = bias != nullptr ? bias + product * batch.bias_step : nullptr,
      .residual = residual != nullptr ? residual + batch.residual.OffsetOf(product) : nullptr,
      .output = output + batch.output.OffsetOf(product),
      .workspace = workspace,
      .scales = scales,
      .zeros = zeros,
      .first_channel = product * batch.bias_step,
  };
}

Panels GemmData::PanelsOf(Panels form) const {
  form.words = static_cast<const uint32_t*>(b);
  form.scales = scales;
  form.zeros = zeros;
  return form;
}

Gemm::Gemm(GemmShape shape, Activation activation, int threads)
    : kernels_(Simd().gemm),
      shape_(std::move(shape)),
      activation_(std::move(activation)),
      threads_(threads),
      row_starts_({shape_.rows}, ops::StridedLoop::Walk::kRowMajor),
      panels_(CeilDivide(shape_.columns, kernels_->panel_width)) {
  if (shape_.encoded_b) {
    values_per_word_ = kValuesPerWord[shape_.encoded_b->format];
    scratch_floats_ = kMaxBlockK * kernels_->panel_width;
  }
  CutIntoKBlocks();
  ChooseBlocks();
}

void Gemm::CutIntoKBlocks() {
  k_blocks_.push_back({0, 0, 0, 0});  // Even without any depth, one K block writes the output.
  for (const Segment& segment : shape_.segments) {
    const int64_t pieces = CeilDivide(segment.depth, kMaxBlockK);
    const int64_t words = CeilDivide(segment.depth, values_per_word_);
    const auto start_of = [&](int64_t piece) {
      return std::min(words * piece / pieces * values_per_word_, segment.depth);
    };
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t begin = start_of(piece);
      const int64_t depth = start_of(piece + 1) - begin;
      if (k_blocks_.back().depth + depth > kMaxBlockK) {
        k_blocks_.push_back({std::ssize(segments_), 0, depth_, 0});
      }
      segments_.push_back({segment.offset + begin, depth});
      k_blocks_.back().segment_count += 1;
      k_blocks_.back().depth += depth;
      depth_ += depth;
    }
  }
}

void Gemm::ChooseBlocks() {
  const int64_t rows = row_starts_.count();
  const int64_t batch = shape_.batch.output.count();
  const int64_t block_k = std::clamp<int64_t>(depth_, 1, kMaxBlockK);
  const int64_t row_units = CeilDivide(rows, kRowUnit);
  const int64_t row_pitch = row_starts_.steps()[0];
  const int64_t shrinkage = HasSmallCache() ? 2 : 1;
  streams_rows_ = shape_.b_is_packed && rows > kMaxBlockRows && segments_.size() == 1 &&
                  depth_ * shape_.columns <= kResidentFloats / shrinkage &&
                  row_starts_.run_length() == rows && row_pitch > 0 && row_pitch <= 2 * depth_;
  const int64_t block_floats = (streams_rows_ ? kStreamedBlockFloats : kBlockFloats) / shrinkage;
  const int64_t max_units = std::min(kMaxBlockRows, block_floats / block_k + kRowUnit) / kRowUnit;
  int64_t row_blocks = CeilDivide(row_units, max_units);
  const double work = static_cast<double>(rows * shape_.columns) * static_cast<double>(depth_);
  const auto affordable = static_cast<int64_t>(std::clamp(work / kMinTaskWork, 1.0, 1e9));
  const int64_t wanted =
      threads_ > 1 ? std::min(affordable, CeilDivide(threads_ * ops::kTasksPerThread, batch)) : 1;

  // Each thread reads all of the operand that is not split, so the larger one is split first.
  panels_outermost_ = shape_.columns > rows || !shape_.b_is_packed;
  if (panels_outermost_) {
    panel_groups_ = std::min(panels_, wanted);
    row_blocks = std::clamp(CeilDivide(wanted, panel_groups_), row_blocks, row_units);
  } else {
    row_blocks = std::clamp(wanted, row_blocks, row_units);
    panel_groups_ = std::min(panels_, CeilDivide(wanted, row_blocks));
  }
  block_rows_ = CeilDivide(row_units, row_blocks) * kRowUnit;
  row_groups_ = row_blocks_ = CeilDivide(rows, block_rows_);
  if (!shape_.b_is_packed) ChooseBlocksForPacking(wanted);
}

// A task packs its panels one K block at a time, and every group of rows repeats that work.
void Gemm::ChooseBlocksForPacking(int64_t wanted_tasks) {
  const int64_t block_k =
      std::max<int64_t>(std::ranges::max(k_blocks_, {}, &KBlock::depth).depth, 1);
  const int64_t panel_floats = block_k * kernels_->panel_width;
  const bool has_many_rows = row_starts_.count() > kFewRows;
  const int64_t room = has_many_rows ? kFarKBlockFloats : kNearKBlockFloats;
  const int64_t fewest_groups = CeilDivide(panels_, std::max<int64_t>(room / panel_floats, 1));
  // Wide groups are worth more than many tasks, as long as each thread has two.
  const int64_t wide_groups = panels_ / kPanelsWorthCopying;
  if (has_many_rows && wide_groups >= 2 * threads_) {
    wanted_tasks = panel_groups_ = std::min(panel_groups_, wide_groups);
  }
  panel_groups_ = std::max(panel_groups_, fewest_groups);
  row_groups_ = std::min(row_blocks_, CeilDivide(wanted_tasks, panel_groups_));
  scratch_floats_ = CeilDivide(panels_, panel_groups_) * panel_floats;
  if (!has_many_rows || panels_ / panel_groups_ < kPanelsWorthCopying) return;
  copied_pitch_ = RoundUp<int64_t>(block_k, 32) + 16;  // An odd number of cache lines.
  scratch_floats_ += block_rows_ * copied_pitch_;
}

void Gemm::Run(const GemmData& data) const {
  const int64_t tasks = shape_.batch.output.count() * row_groups_ * panel_groups_;
  ops::ParallelFor(threads_, tasks, [&](int64_t task, int worker) { RunTask(data, task, worker); });
}

void Gemm::RunTask(const GemmData& data, int64_t task, int worker) const {
  const int64_t batch = shape_.batch.output.count();
  const int64_t parts = row_groups_ * panel_groups_;
  const bool products_innermost = shape_.batch.shares_rows && !panels_outermost_;
  const int64_t within = products_innermost ? task / batch : task % parts;
  const int64_t row_group = panels_outermost_ ? within % row_groups_ : within / panel_groups_;
  const int64_t group = panels_outermost_ ? within / row_groups_ : within % panel_groups_;
  const int64_t first_block = row_blocks_ * row_group / row_groups_;
  const int64_t end_block = row_blocks_ * (row_group + 1) / row_groups_;
  GemmData own = data.ForProduct(shape_, products_innermost ? task % batch : task / parts);
  own.workspace += worker * scratch_floats_;

  std::array<const float*, kMaxBlockRows> rows;
  Block block{.rows = rows.data(),
              .first_row = -1,
              .row_count = 0,
              .first_panel = panels_ * group / panel_groups_,
              .end_panel = panels_ * (group + 1) / panel_groups_,
              .k_block = 0};
  const auto move_to_row = [&](int64_t first_row) {
    if (block.first_row == first_row && copied_pitch_ == 0) return;
    block.first_row = first_row;
    block.row_count = std::min(block_rows_, row_starts_.count() - first_row);
    const float** next_row = rows.data();
    row_starts_.ForEachElement(first_row, first_row + block.row_count,
                               [&](const auto& offsets) { *next_row++ = own.a + offsets[0]; });
    if (copied_pitch_ > 0) CopyRows(own, block, rows.data());
  };
  for (; block.k_block < k_blocks_.size(); ++block.k_block) {
    if (!shape_.b_is_packed) PackKBlock(own, block);
    for (int64_t row_block = first_block; row_block < end_block; ++row_block) {
      move_to_row(row_block * block_rows_);
      RunPanels(own, block);
    }
  }
}

void Gemm::PackKBlock(const GemmData& data, const Block& block) const {
  const KBlock& k_block = k_blocks_[block.k_block];
  const int64_t first = block.first_panel * kernels_->panel_width;
  const int64_t end = std::min(block.end_panel * kernels_->panel_width, shape_.columns);
  const int64_t offset = k_block.first_depth * shape_.b_depth_step + first * shape_.b_column_step;
  Simd().pack->pack[shape_.b_type]({Advance(data.b, shape_.b_type, offset), shape_.b_depth_step,
                                    shape_.b_column_step, k_block.depth, end - first,
                                    data.workspace, k_block.depth, 0});
}

// Each pointer then leads to its row's copy of the K block, at the K block's own offset.
void Gemm::CopyRows(const GemmData& data, const Block& block, const float** rows) const {
  const KBlock& k_block = k_blocks_[block.k_block];
  float* copy = data.workspace + scratch_floats_ - block_rows_ * copied_pitch_;
  for (int64_t row = 0; row < block.row_count; ++row, copy += copied_pitch_) {
    std::copy_n(rows[row] + k_block.first_depth, k_block.depth, copy);
    rows[row] = copy - k_block.first_depth;
  }
}

int64_t Gemm::PanelWidth(int64_t panel) const {
  if (panel + 1 < panels_) return kernels_->panel_width;
  return RoundUp(shape_.columns - panel * kernels_->panel_width, kernels_->lanes);
}

const float* Gemm::PanelOf(const GemmData& data, const Block& block, size_t k_block,
                           int64_t panel) const {
  if (!shape_.b_is_packed) {
    return data.workspace +
           (panel - block.first_panel) * kernels_->panel_width * k_blocks_[k_block].depth;
  }
  const int64_t word_rows = shape_.encoded_b ? shape_.encoded_b->word_rows : depth_;
  return static_cast<const float*>(data.b) + panel * kernels_->panel_width * word_rows +
         WordRows(k_blocks_[k_block].first_depth) * PanelWidth(panel);
}

// It then meets every row of the block, while the next one is fetched.
const float* Gemm::WidenPanel(const GemmData& data, const KBlock& k_block, int64_t panel) const {
  const Panels panels = data.PanelsOf(shape_.encoded_b.value());
  Simd().panels[panels.format].widen(panels, panel, WordRows(k_block.first_depth),
                                     WordRows(k_block.first_depth + k_block.depth), data.workspace);
  return data.workspace;
}

int64_t Gemm::WordRows(int64_t depth) const {
  return shape_.encoded_b ? CeilDivide(depth, values_per_word_) : depth;
}

// Panels usually come from far away, so each one's tiles share the work of fetching the next,
// or else the next block of rows.
void Gemm::AimPrefetch(const GemmData& data, const Block& block, int64_t panel,
                       const TileDeal& deal, GemmStrip& strip) const {
  if (streams_rows_ && block.first_row > 0) {
    const int64_t block_floats = block.row_count * row_starts_.steps()[0];
    const int64_t share = block_floats / (block.end_panel - block.first_panel);
    strip.prefetch = reinterpret_cast<const char*>(block.rows[0] + block_floats +
                                                   (panel - block.first_panel) * share);
    strip.prefetch_step = deal.PrefetchStep(share, depth_);
    return;
  }
  size_t next_k_block = block.k_block;
  int64_t next_panel = panel + 1;
  if (next_panel == block.end_panel && !shape_.b_is_packed) {
    next_panel = block.first_panel;
  } else if (next_panel == block.end_panel) {
    next_k_block = (block.k_block + 1) % k_blocks_.size();
    if (next_k_block != 0) next_panel = block.first_panel;
  }
  strip.prefetch = reinterpret_cast<const char*>(strip.panel);
  if (next_panel == panels_ || depth_ == 0) return;

  strip.prefetch = reinterpret_cast<const char*>(PanelOf(data, block, next_k_block, next_panel));
  strip.prefetch_step =
      deal.PrefetchStep(WordRows(k_blocks_[next_k_block].depth) * PanelWidth(next_panel),
                        k_blocks_[block.k_block].depth);
}

// Calls visit(first row in the block, rows, their output) for rows that lie one pitch apart.
template <typename Visit>
void Gemm::ForEachOutputRun(const GemmData& data, const Block& block, const Visit& visit) const {
  if (!shape_.output_runs)
    return visit(0, block.row_count, data.output + block.first_row * shape_.output_pitch);
  const int64_t run_length = row_starts_.count() / shape_.output_runs->count();
  for (int64_t done = 0; done < block.row_count;) {
    const auto [run, within] = std::div(block.first_row + done, run_length);
    const int64_t rows = std::min(block.row_count - done, run_length - within);
    visit(done, rows,
          data.output + shape_.output_runs->OffsetOf(run) + within * shape_.output_pitch);
    done += rows;
  }
}

const float* Gemm::ResidualAt(const GemmData& data, int64_t row, int64_t column) const {
  return data.residual != nullptr ? data.residual + row * shape_.residual_pitch + column : nullptr;
}

void Gemm::RunPanels(const GemmData& data, const Block& block) const {
  const bool is_last = block.k_block + 1 == k_blocks_.size();
  int64_t first = block.first_panel * kernels_->panel_width;
  for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
    RunPanel(data, block, panel);
    const int64_t end = std::min((panel + 1) * kernels_->panel_width, shape_.columns);
    if (!is_last || (end - first < kActivatedColumns && panel + 1 < block.end_panel)) continue;
    ForEachOutputRun(data, block, [&](int64_t row, int64_t rows, float* output) {
      activation_.ApplyRest(
          {output + first, shape_.output_pitch, rows, end - first, data.first_channel + first,
           ResidualAt(data, block.first_row + row, first), shape_.residual_pitch});
    });
    first = end;
  }
}

void Gemm::RunPanel(const GemmData& data, const Block& block, int64_t panel) const {
  const KBlock& k_block = k_blocks_[block.k_block];
  const bool is_last = block.k_block + 1 == k_blocks_.size();
  const int64_t first_column = panel * kernels_->panel_width;
  GemmStrip strip{};
  strip.segments = segments_.data() + k_block.first_segment;
  strip.segment_count = k_block.segment_count;
  strip.columns = std::min(kernels_->panel_width, shape_.columns - first_column);
  strip.output_pitch = shape_.output_pitch;
  strip.accumulate = block.k_block > 0;
  strip.epilogue = {.alpha = shape_.alpha,
                    .beta = shape_.beta,
                    .bias = is_last && data.bias != nullptr ? data.bias + first_column : nullptr,
                    .residual = nullptr,
                    .bounds = is_last ? activation_.bounds() : nullptr};
  strip.residual_pitch = shape_.residual_pitch;
  strip.panel = shape_.encoded_b ? WidenPanel(data, k_block, panel)
                                 : PanelOf(data, block, block.k_block, panel);
  const TileDeal deal(block.row_count, strip.columns);
  AimPrefetch(data, block, panel, deal, strip);

  ForEachOutputRun(data, block, [&](int64_t row, int64_t rows, float* output) {
    RunTiles(data, block, rows == block.row_count ? deal : TileDeal(rows, strip.columns), row,
             first_column, output, strip);
  });
}

// For the block's rows from `first_row` on, whose results start at `output`.
void Gemm::RunTiles(const GemmData& data, const Block& block, const TileDeal& deal,
                    int64_t first_row, int64_t first_column, float* output,
                    GemmStrip& strip) const {
  const bool is_last = block.k_block + 1 == k_blocks_.size();
  // A residual that is the output has to be read before the first K block overwrites it.
  const bool adds_residual = data.residual == data.output ? block.k_block == 0 : is_last;
  for (const TileDeal::Strip& part : deal.strips()) {
    const int64_t row = first_row + part.first_row;
    const float* residual = ResidualAt(data, block.first_row + row, first_column);
    strip.rows = block.rows + row;
    strip.row_count = part.rows;
    strip.output = output + part.first_row * shape_.output_pitch + first_column;
    strip.epilogue.residual = adds_residual ? activation_.Added(residual) : nullptr;
    part.compute(strip);
    strip.prefetch += strip.prefetch_step * k_blocks_[block.k_block].depth * part.tiles;
  }
}

}  // namespace infini::cpu
