#include "kernels/cpu/gemm/block_gemm.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

constexpr int64_t kTileRows = BlockTile::kMostRows;

size_t StagedBlockBytes(bool is_rounded) {
  return is_rounded ? sizeof(QuantizedBlock) : kValuesPerBlock * sizeof(float);
}

}  // namespace

BlockGemm::BlockGemm(BlockFormat format, bool rounds, int64_t depth, int64_t columns,
                     Activation activation, int threads)
    : format_(format),
      kernels_(&Simd().blocks[format]),
      rounds_(rounds),
      has_extension_(kernels_->extension != Extension::kNone && HasExtension(kernels_->extension)),
      blocks_(depth / kValuesPerBlock),
      columns_(columns),
      lanes_(Simd().gemm->lanes),
      activation_(std::move(activation)),
      threads_(threads) {}

size_t BlockGemm::WorkspaceBytes(int64_t most_rows) const {
  return CheckedMultiply(RoundUp(most_rows, kTileRows), blocks_) * StagedBlockBytes(false) +
         most_rows;
}

BlockGemm::RowTile BlockGemm::TileAt(const Data& data, int64_t first_row, bool is_rounded) const {
  const int64_t rows = std::min(kTileRows, data.rows - first_row);
  const auto capacity = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  return {
      rows, is_rounded || rows == 1 ? capacity : kTileRows,
      static_cast<std::byte*>(data.workspace) + first_row * blocks_ * StagedBlockBytes(is_rounded)};
}

// Notes the rows that int8 blocks cannot hold.
void BlockGemm::Stage(const Data& data, bool is_rounded, bool* is_refused) const {
  const size_t bytes = StagedBlockBytes(is_rounded);
  const auto stage = [&](int64_t index, int64_t end, int /*worker*/) {
    for (; index < end; ++index) {
      const RowTile tile = TileAt(data, index * kTileRows, is_rounded);
      if (tile.rows < tile.capacity) std::memset(tile.staged, 0, tile.capacity * blocks_ * bytes);
      for (int64_t row = 0; row < tile.rows; ++row) {
        const float* values = data.a(index * kTileRows + row);
        for (int64_t block = 0; !is_rounded && block < blocks_; ++block) {
          std::memcpy(tile.staged + (block * tile.capacity + row) * bytes,
                      values + block * kValuesPerBlock, bytes);
        }
        if (!is_rounded) continue;
        auto* quantized = reinterpret_cast<QuantizedBlock*>(tile.staged) + row;
        is_refused[index * kTileRows + row] =
            !kernels_->quantize(values, blocks_, quantized, tile.capacity);
      }
    }
  };
  ops::ParallelRanges(threads_, CeilDivide(data.rows, kTileRows),
                      kTileRows * blocks_ * kValuesPerBlock, stage);
}

BlockTile BlockGemm::StripAt(const Weight& weight, int64_t column) const {
  BlockTile tile{};
  tile.blocks = blocks_;
  tile.columns = std::min(lanes_, columns_ - column);
  if (format_ < kUInt4Panels) {
    tile.strip = weight.strips + column / lanes_ * weight.strip_bytes;
    return tile;
  }
  const Panels& panels = weight.panels;
  const int64_t lane = column % Simd().gemm->panel_width;
  const int64_t first = column - lane;
  const int64_t numbers = first * panels.blocks + lane;
  tile.strip = reinterpret_cast<const uint8_t*>(panels.words + first * panels.word_rows + lane);
  tile.width = std::min(Simd().gemm->panel_width, RoundUp(columns_ - first, lanes_));
  tile.blocks_per_scale =
      panels.word_rows * kValuesPerWord[panels.format] / panels.blocks / kValuesPerBlock;
  tile.scales = Advance(panels.scales, panels.scale_type, numbers);
  if (panels.zeros != nullptr) tile.zeros = Advance(panels.zeros, panels.zero_type, numbers);
  tile.scale_type = panels.scale_type;
  tile.zero_type = panels.zero_type;
  return tile;
}

void BlockGemm::Multiply(const Data& data, bool is_rounded, int64_t first_row, int64_t end_row,
                         int64_t first_column, int64_t end_column) const {
  const auto at = [](const float* matrix, int64_t offset) {
    return matrix != nullptr ? matrix + offset : nullptr;
  };
  const BlockKernels::ByRows& in_integers =
      has_extension_ ? kernels_->with_extension : kernels_->in_integers;
  for (int64_t column = first_column; column < end_column; column += lanes_) {
    BlockTile tile = StripAt(data.weight, column);
    tile.residual_pitch = data.residual_pitch;
    tile.output_pitch = columns_;
    for (int64_t row = first_row; row < end_row; row += kTileRows) {
      const RowTile rows = TileAt(data, row, is_rounded);
      tile.a = rows.staged;
      tile.rows = rows.rows;
      tile.prefetches = row == first_row;
      tile.epilogue = {1, 1, at(data.bias, column),
                       activation_.Added(at(data.residual, row * data.residual_pitch + column)),
                       activation_.bounds()};
      tile.output = data.output + row * columns_ + column;
      if (is_rounded) {
        in_integers[std::countr_zero(static_cast<uint64_t>(rows.capacity))](tile);
      } else {
        (rows.rows == 1 ? kernels_->one_row_of_floats : kernels_->most_rows_of_floats)(tile);
      }
    }
  }
  activation_.ApplyRest({data.output + first_row * columns_ + first_column, columns_,
                         end_row - first_row, end_column - first_column, first_column,
                         at(data.residual, first_row * data.residual_pitch + first_column),
                         data.residual_pitch});
}

// A row's result does not depend on the other rows, which may belong to other users.
void BlockGemm::Run(const Data& data) const {
  bool* is_refused = static_cast<bool*>(data.workspace) + WorkspaceBytes(data.rows) - data.rows;
  Stage(data, rounds_, is_refused);
  if (!rounds_ || std::find(is_refused, is_refused + data.rows, true) == is_refused + data.rows)
    return MultiplyStaged(data, rounds_);
  for (int64_t row = 0; row < data.rows; ++row) {
    Data one = data;
    one.a = [&](int64_t /*row*/) { return data.a(row); };
    one.rows = 1;
    if (one.residual != nullptr) one.residual += row * data.residual_pitch;
    one.output += row * columns_;
    const bool is_rounded = !is_refused[row];
    Stage(one, is_rounded, is_refused + row);
    MultiplyStaged(one, is_rounded);
  }
}

// A task's rows stay in the second-level cache, and each strip in the first while it meets them.
void BlockGemm::MultiplyStaged(const Data& data, bool is_rounded) const {
  constexpr int64_t kRowsPerTask = 64;
  // Every task starts its stream of weights cold, so it should not be short.
  constexpr int64_t kProductsPerTask = int64_t{8} << 20;
  constexpr int64_t kProductsWorthAThread = int64_t{32} << 10;
  const int64_t strips = CeilDivide(columns_, lanes_);
  const int64_t products = std::min(data.rows, kRowsPerTask) * columns_ * blocks_ * kValuesPerBlock;
  const int64_t wanted = threads_ * CeilDivide(products, threads_ * kProductsPerTask);
  const int64_t pieces =
      std::clamp<int64_t>(std::min(wanted, products / kProductsWorthAThread), 1, strips);
  ops::ParallelFor(threads_, CeilDivide(data.rows, kRowsPerTask) * pieces, [&](int64_t task, int) {
    const int64_t first_row = task / pieces * kRowsPerTask;
    const auto column_of = [&](int64_t piece) {
      return std::min(strips * piece / pieces * lanes_, columns_);
    };
    Multiply(data, is_rounded, first_row, std::min(first_row + kRowsPerTask, data.rows),
             column_of(task % pieces), column_of(task % pieces + 1));
  });
}

}  // namespace infini::cpu
