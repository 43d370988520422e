#include "kernels/cpu/gemm/gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/float_types.h"

namespace infini::cpu {
namespace {

// An activation outside the tile is applied to so many columns at once, to make its rows long.
constexpr int64_t kActivatedColumns = 128;

template <typename T>
const T* MovedOn(const T* pointer, int64_t elements) {
  return pointer != nullptr ? pointer + elements : nullptr;
}

void* OutputAt(const GemmData& data, int64_t offset) {
  const bool is_bytes =
      data.integers != nullptr && data.integers->terms.result == GemmResult::kBytes;
  return static_cast<std::byte*>(data.output) + offset * (is_bytes ? 1 : kWordBytes);
}

}  // namespace

GemmData GemmData::ForProduct(const GemmShape& shape, int64_t product) const {
  const GemmShape::Batch& batch = shape.batch;
  GemmData own = *this;
  own.a += batch.a.OffsetOf(product);
  own.b = Advance(b, shape.b_type, batch.b.OffsetOf(product));
  own.residual = MovedOn(residual, batch.residual.OffsetOf(product));
  own.output = OutputAt(*this, batch.output.OffsetOf(product));
  own.first_channel = product * batch.bias_step;
  own.bias = MovedOn(bias, own.first_channel);
  return own;
}

Panels GemmData::PanelsOf(Panels form) const {
  form.words = static_cast<const uint32_t*>(b);
  form.scales = scales;
  form.zeros = zeros;
  return form;
}

// Some blocks of rows times some panels, one K block after another.
class Gemm::Task {
 public:
  Task(const Gemm& gemm, const GemmData& data, int64_t panel_group)
      : gemm_(gemm),
        shape_(gemm.shape_),
        blocks_(gemm.blocks_),
        data_(data),
        panel_width_(Simd().gemm->panel_width),
        first_panel_(blocks_.panels * panel_group / blocks_.panel_groups),
        end_panel_(blocks_.panels * (panel_group + 1) / blocks_.panel_groups) {}

  void Run(int64_t row_group) {
    const int64_t first_block = blocks_.row_blocks * row_group / blocks_.row_groups;
    const int64_t end_block = blocks_.row_blocks * (row_group + 1) / blocks_.row_groups;
    for (; k_index_ < std::ssize(blocks_.k_blocks); ++k_index_) {
      if (!shape_.b_is_packed) PackKBlock();
      for (int64_t row_block = first_block; row_block < end_block; ++row_block) {
        MoveToRow(row_block * blocks_.block_rows);
        RunPanels();
      }
    }
  }

 private:
  // The floats of one K block of a panel, and its row of scales and words if it is rounded.
  struct Panel {
    const float* values;
    const float* rounded;
  };

  // Some rows of the block, and which those are.
  struct ChosenRows {
    std::array<const float*, kMaxGemmBlockRows> rows;
    std::array<int32_t, kMaxGemmBlockRows> places;
    int64_t count;
  };

  const GemmBlocks::KBlock& k_block() const { return blocks_.k_blocks[k_index_]; }
  bool is_last() const { return k_index_ + 1 == std::ssize(blocks_.k_blocks); }
  bool has_b_zeros() const { return shape_.has_b_zeros; }
  int64_t GroupColumns() const {
    return std::min(end_panel_ * panel_width_, shape_.columns) - first_panel_ * panel_width_;
  }
  int64_t WordRows(int64_t depth) const {
    return shape_.encoded_b ? CeilDivide<int64_t>(depth, kValuesPerWord[shape_.encoded_b->format])
                            : depth;
  }
  const float* ResidualAt(int64_t row, int64_t column) const {
    return MovedOn(data_.residual, (first_row_ + row) * shape_.residual_pitch + column);
  }

  void PackKBlock() const {
    const int64_t offset = k_block().first_depth * shape_.b_depth_step +
                           first_panel_ * panel_width_ * shape_.b_column_step;
    const int64_t depth = k_block().depth;
    Simd().pack->pack[shape_.b_type]({Advance(data_.b, shape_.b_type, offset), shape_.b_depth_step,
                                      shape_.b_column_step, depth, GroupColumns(), data_.workspace,
                                      depth, 0});
    if (shape_.rounding != nullptr)
      RoundedPanels(depth, GroupColumns()).Fill(*shape_.rounding, data_.workspace);
  }

  void MoveToRow(int64_t first_row) {
    if (first_row != first_row_ || blocks_.copies_rows) {
      first_row_ = first_row;
      row_count_ = std::min(blocks_.block_rows, blocks_.row_starts.count() - first_row);
      const float** next = rows_.data();
      blocks_.row_starts.ForEachElement(first_row, first_row + row_count_,
                                        [&](const auto& at) { *next++ = data_.a + at[0]; });
    }
    if (has_b_zeros()) SumRows();
    if (blocks_.copies_rows) CopyRows(data_.workspace + gemm_.panel_floats_);
    if (shape_.rounding != nullptr) RoundRows(data_.workspace + gemm_.panel_floats_);
  }

  // Each pointer then leads to its row's copy of the K block, at the K block's own offset.
  void CopyRows(float* copy) {
    for (int64_t row = 0; row < row_count_; ++row, copy += gemm_.row_pitch_) {
      std::copy_n(rows_[row] + k_block().first_depth, k_block().depth, copy);
      rows_[row] = copy - k_block().first_depth;
    }
  }

  // As the product with a column of ones, and so less the zero point.
  void SumRows() {
    const GemmTile& tile = *shape_.integer_tile;
    const auto count = static_cast<int32_t>(blocks_.depth * ValuesPerWord(tile.factors));
    const std::array<int32_t, 2> no_corrections{};
    GemmStrip strip{};
    strip.segments = blocks_.segments.data();
    strip.segment_count = std::ssize(blocks_.segments);
    strip.panel = gemm_.ones_.data();
    strip.columns = strip.output_pitch = 1;
    strip.terms.zero = data_.integers->a_zero;
    strip.terms.column_sums = &count;
    strip.terms.result = GemmResult::kSums;
    strip.corrections.starts = no_corrections.data();
    const TileDeal deal(row_count_, 1, tile);
    for (const TileDeal::Strip& part : deal.strips()) {
      strip.rows = &rows_[part.first_row];
      strip.row_count = part.rows;
      strip.output = &row_sums_[part.first_row];
      part.compute(strip);
    }
  }

  void RoundRows(float* words) {
    RoundingFor(*shape_.rounding)
        .round_rows({rows_.data(), row_count_, &blocks_.segments[k_block().first_segment],
                     k_block().segment_count, k_block().depth, words, gemm_.row_pitch_,
                     row_scales_.data()});
    rounded_segment_ = {0, CeilDivide<int64_t>(k_block().depth, 2)};
    rounded_.count = spoilt_.count = 0;
    for (int32_t row = 0; row < row_count_; ++row) {
      if (std::isnan(row_scales_[row])) {
        spoilt_.places[spoilt_.count++] = row;
        continue;
      }
      row_scales_[rounded_.count] = row_scales_[row];
      rounded_.rows[rounded_.count] = words + row * gemm_.row_pitch_;
      rounded_.places[rounded_.count++] = row;
    }
  }

  // As B holds it, or as PackKBlock has left it.
  Panel StoredPanel(int64_t k_index, int64_t panel) const {
    const GemmBlocks::KBlock& block = blocks_.k_blocks[k_index];
    const bool is_rounded = shape_.rounding != nullptr && !shape_.encoded_b;
    if (!shape_.b_is_packed) {
      panel -= first_panel_;
      return {data_.workspace + panel * panel_width_ * block.depth,
              is_rounded
                  ? data_.workspace + RoundedPanels(block.depth, GroupColumns()).OffsetOf(panel, 0)
                  : nullptr};
    }
    const auto* b = static_cast<const float*>(data_.b);
    const int64_t header = shape_.integer_tile != nullptr ? HeaderRows(*shape_.integer_tile) : 0;
    const int64_t word_rows = shape_.encoded_b ? shape_.encoded_b->word_rows : blocks_.depth;
    return {b + panel * panel_width_ * (header + word_rows) +
                (header + WordRows(block.first_depth)) * PanelWidth(panel, shape_.columns),
            is_rounded ? b + RoundedPanels(blocks_.depth, shape_.columns).OffsetOf(panel, k_index)
                       : nullptr};
  }

  // An encoded panel is widened here. It then meets every row, while the next one is fetched.
  Panel ReadyPanel(int64_t panel) const {
    if (!shape_.encoded_b) return StoredPanel(k_index_, panel);
    const Panels panels = data_.PanelsOf(*shape_.encoded_b);
    const int64_t first = k_block().first_depth;
    Simd().panels[panels.format].widen(panels, panel, WordRows(first),
                                       WordRows(first + k_block().depth), data_.workspace);
    if (shape_.rounding == nullptr) return {data_.workspace, nullptr};
    const RoundedPanels rounded(k_block().depth, PanelWidth(panel, shape_.columns));
    rounded.Fill(*shape_.rounding, data_.workspace);
    return {data_.workspace, data_.workspace + rounded.OffsetOf(0, 0)};
  }

  // Panels usually come from far away, so each one's tiles share the work of fetching the next,
  // or else the next block of rows. They go through `steps` words.
  void AimPrefetch(int64_t panel, const TileDeal& deal, int64_t steps, GemmStrip& strip) const {
    if (blocks_.streams_rows && first_row_ > 0) {
      const int64_t block_words = row_count_ * blocks_.row_starts.steps()[0];
      const int64_t share = block_words / (end_panel_ - first_panel_);
      strip.prefetch =
          reinterpret_cast<const char*>(rows_[0] + block_words + (panel - first_panel_) * share);
      strip.prefetch_step = deal.PrefetchStep(share, steps);
      return;
    }
    int64_t next_k_index = k_index_;
    int64_t next_panel = panel + 1;
    if (next_panel == end_panel_ && !shape_.b_is_packed) {
      next_panel = first_panel_;
    } else if (next_panel == end_panel_) {
      next_k_index = is_last() ? 0 : k_index_ + 1;
      if (next_k_index != 0) next_panel = first_panel_;
    }
    strip.prefetch = reinterpret_cast<const char*>(strip.panel);
    if (next_panel == blocks_.panels || steps == 0) return;

    const Panel next = StoredPanel(next_k_index, next_panel);
    const int64_t depth = blocks_.k_blocks[next_k_index].depth;
    const int64_t word_rows = next.rounded != nullptr ? depth / 2 : WordRows(depth);
    strip.prefetch =
        reinterpret_cast<const char*>(next.rounded != nullptr ? next.rounded : next.values);
    strip.prefetch_step =
        deal.PrefetchStep(word_rows * PanelWidth(next_panel, shape_.columns), steps);
  }

  // Calls visit(first row, rows, offset of their output) for rows that lie one pitch apart.
  template <typename Visit>
  void ForEachOutputRun(const Visit& visit) const {
    if (!shape_.output_runs) return visit(0, row_count_, first_row_ * shape_.output_pitch);
    const int64_t run_length = blocks_.row_starts.count() / shape_.output_runs->count();
    for (int64_t row = 0; row < row_count_;) {
      const auto [run, within] = std::div(first_row_ + row, run_length);
      const int64_t rows = std::min(row_count_ - row, run_length - within);
      visit(row, rows, shape_.output_runs->OffsetOf(run) + within * shape_.output_pitch);
      row += rows;
    }
  }

  void RunPanels() {
    int64_t first = first_panel_ * panel_width_;
    for (int64_t panel = first_panel_; panel < end_panel_; ++panel) {
      RunPanel(panel);
      const int64_t end = std::min((panel + 1) * panel_width_, shape_.columns);
      if (!is_last() || (end - first < kActivatedColumns && panel + 1 < end_panel_)) continue;
      ForEachOutputRun([&](int64_t row, int64_t rows, int64_t offset) {
        gemm_.activation_.ApplyRest({static_cast<float*>(OutputAt(data_, offset + first)),
                                     shape_.output_pitch, rows, end - first,
                                     data_.first_channel + first, ResidualAt(row, first),
                                     shape_.residual_pitch});
      });
      first = end;
    }
  }

  void RunPanel(int64_t index) {
    const Panel panel = ReadyPanel(index);
    if (panel.rounded != nullptr && !std::isnan(panel.rounded[0])) return RunRounded(index, panel);
    const GemmTile& tile =
        shape_.integer_tile != nullptr ? *shape_.integer_tile : Simd().gemm->float32;
    GemmStrip strip = StripFor(index, {panel.values, nullptr});
    const TileDeal whole(row_count_, strip.columns, tile);
    AimPrefetch(index, whole, k_block().depth, strip);
    ForEachOutputRun([&](int64_t first_row, int64_t rows, int64_t offset) {
      const TileDeal deal = rows == row_count_ ? whole : TileDeal(rows, strip.columns, tile);
      for (const TileDeal::Strip& part : deal.strips()) {
        const int64_t row = first_row + part.first_row;
        strip.rows = &rows_[row];
        if (has_b_zeros()) strip.terms.row_sums = &row_sums_[row];
        AimAtRow(index, row, offset + part.first_row * shape_.output_pitch, strip);
        part.Run(k_block().depth, strip);
      }
    });
  }

  // The rows that rounding has spoilt, or whose sums show that it has, then go through in float32.
  // They leave the others as they would be.
  void RunRounded(int64_t index, Panel panel) {
    int32_t* end_of_refused = spoilt_.places.data() + spoilt_.count;
    if (rounded_.count > 0) {
      GemmStrip strip = StripFor(index, panel);
      if (shape_.rounding->factors == Factors::kInt16) strip.choice.refused = &end_of_refused;
      const TileDeal deal(rounded_.count, strip.columns, *shape_.rounding);
      AimPrefetch(index, deal, rounded_segment_.depth, strip);
      for (const TileDeal::Strip& part : deal.strips()) {
        const bool is_whole = spoilt_.count == 0 && strip.choice.refused == nullptr;
        const int64_t row = is_whole ? part.first_row : 0;
        strip.rows = &rounded_.rows[part.first_row];
        strip.terms.row_scales = &row_scales_[part.first_row];
        strip.choice.places = is_whole ? nullptr : &rounded_.places[part.first_row];
        AimAtRow(index, row, (first_row_ + row) * shape_.output_pitch, strip);
        part.Run(rounded_segment_.depth, strip);
      }
    }
    const int64_t count = end_of_refused - spoilt_.places.data();
    if (count == 0) return;
    for (int64_t row = 0; row < count; ++row) {
      spoilt_.rows[row] = rows_[spoilt_.places[row]];
    }
    GemmStrip strip = StripFor(index, {panel.values, nullptr});
    AimAtRow(index, 0, first_row_ * shape_.output_pitch, strip);
    const TileDeal deal(count, strip.columns, *Simd().chosen_rows);
    for (const TileDeal::Strip& part : deal.strips()) {
      strip.rows = &spoilt_.rows[part.first_row];
      strip.choice.places = &spoilt_.places[part.first_row];
      part.Run(k_block().depth, strip);
    }
  }

  // Sets the output, in which that row of the block starts at `offset`, and the residual.
  void AimAtRow(int64_t panel, int64_t row, int64_t offset, GemmStrip& strip) const {
    strip.output = OutputAt(data_, offset + panel * panel_width_);
    // A residual that is the output has to be read before the first K block overwrites it.
    if (data_.residual == data_.output ? k_index_ == 0 : is_last())
      strip.epilogue.residual = gemm_.activation_.Added(ResidualAt(row, panel * panel_width_));
  }

  GemmStrip StripFor(int64_t index, Panel panel) const {
    const int64_t first_column = index * panel_width_;
    const int64_t width = PanelWidth(index, shape_.columns);
    GemmStrip strip{};
    strip.segments = blocks_.segments.data() + k_block().first_segment;
    strip.segment_count = k_block().segment_count;
    strip.panel = panel.values;
    strip.columns = std::min(panel_width_, shape_.columns - first_column);
    strip.output_pitch = shape_.output_pitch;
    strip.accumulate = k_index_ > 0;
    strip.epilogue = {.alpha = shape_.alpha,
                      .beta = shape_.beta,
                      .bias = is_last() ? MovedOn(data_.bias, first_column) : nullptr,
                      .residual = nullptr,
                      .bounds = is_last() ? gemm_.activation_.bounds() : nullptr};
    strip.residual_pitch = shape_.residual_pitch;
    if (panel.rounded != nullptr) {
      strip.segments = &rounded_segment_;
      strip.segment_count = 1;
      strip.panel = panel.rounded + width;
      strip.terms.column_scales = panel.rounded;
    }
    if (data_.integers != nullptr) AddIntegerTerms(*data_.integers, first_column, width, strip);
    return strip;
  }

  void AddIntegerTerms(const IntegerData& integers, int64_t first_column, int64_t width,
                       GemmStrip& strip) const {
    const int64_t channel = data_.first_channel + first_column;
    const auto* header =
        reinterpret_cast<const int32_t*>(strip.panel) - HeaderRows(*shape_.integer_tile) * width;
    ApplyFilterTerms(FiltersFrom(channel, integers.terms), strip);
    strip.terms.zero = integers.a_zero;
    strip.terms.column_sums = header;
    strip.terms.column_zeros = MovedOn(integers.b_zeros, channel);
    strip.corrections = {header + width, gemm_.word_offsets_.data()};
  }

  const Gemm& gemm_;
  const GemmShape& shape_;
  const GemmBlocks& blocks_;
  const GemmData& data_;
  int64_t panel_width_;
  int64_t first_panel_;
  int64_t end_panel_;

  // The current block.
  int64_t k_index_ = 0;
  int64_t first_row_ = -1;
  int64_t row_count_ = 0;
  std::array<const float*, kMaxGemmBlockRows> rows_;
  ChosenRows rounded_;
  ChosenRows spoilt_;
  std::array<float, kMaxGemmBlockRows> row_scales_;  // Of those that are rounded.
  std::array<int32_t, kMaxGemmBlockRows> row_sums_;
  Segment rounded_segment_{};
};

Gemm::Gemm(GemmShape shape, Activation activation, int threads)
    : shape_(std::move(shape)),
      blocks_(shape_, threads),
      activation_(std::move(activation)),
      threads_(threads) {
  const int64_t panel_width = Simd().gemm->panel_width;
  const int64_t depth = blocks_.deepest_block;
  if (shape_.encoded_b) {
    panel_floats_ = PackedFloats(kMaxBlockDepth, panel_width, shape_.rounding);
  } else if (!shape_.b_is_packed) {
    const int64_t columns = CeilDivide(blocks_.panels, blocks_.panel_groups) * panel_width;
    panel_floats_ = PackedFloats(depth, columns, shape_.rounding);
  }
  if (blocks_.copies_rows || shape_.rounding != nullptr) {
    const int64_t words = blocks_.copies_rows ? depth : CeilDivide<int64_t>(depth, 2);
    row_pitch_ = RoundUp(words, 2 * kFloatsPerLine) + kFloatsPerLine;  // An odd number of lines.
  }
  scratch_floats_ = panel_floats_ + blocks_.block_rows * row_pitch_;

  if (shape_.has_b_zeros) {
    const uint32_t word = shape_.integer_tile->factors == Factors::kInt16 ? 0x00010001 : 0x01010101;
    ones_.assign(PackedFloats(depth, 1), std::bit_cast<float>(word));
  }
  if (shape_.integer_tile == nullptr || shape_.integer_tile->saturating_words == 0) return;
  for (const Segment& segment : blocks_.segments) {
    for (int64_t word = 0; word < segment.depth; ++word) {
      word_offsets_.push_back(segment.offset + word);
    }
  }
}

void Gemm::Run(const GemmData& data) const {
  const int64_t batch = shape_.batch.output.count();
  const int64_t row_groups = blocks_.row_groups;
  const int64_t panel_groups = blocks_.panel_groups;
  const int64_t parts = row_groups * panel_groups;
  const bool panels_outermost = blocks_.panels_outermost;
  const bool products_innermost = shape_.batch.shares_rows && !panels_outermost;
  ops::ParallelFor(threads_, batch * parts, [&](int64_t task, int worker) {
    const int64_t part = products_innermost ? task / batch : task % parts;
    GemmData own = data.ForProduct(shape_, products_innermost ? task % batch : task / parts);
    own.workspace += worker * scratch_floats_;
    Task(*this, own, panels_outermost ? part / row_groups : part % panel_groups)
        .Run(panels_outermost ? part % row_groups : part / panel_groups);
  });
}

}  // namespace infini::cpu
