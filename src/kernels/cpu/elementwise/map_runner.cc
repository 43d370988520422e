#include "infini/arithmetic.h"
#include "infini/ops/bad_data.h"
#include "kernels/cpu/elementwise/map_program.h"
#include "kernels/cpu/movement/copy.h"

namespace infini::cpu {
namespace {

constexpr int64_t kShortRow = 16;
// The rows of a tile that transposes an operand.
constexpr int64_t kTransposedTileRows = 16;

Strided Moved(Strided operand, int64_t element_size, int64_t row, int64_t column) {
  operand.data = static_cast<const std::byte*>(operand.data) +
                 (row * operand.pitch + column * operand.step) * element_size;
  return operand;
}

}  // namespace

MapRunner::MapRunner(const MapProgram& program, bool is_far) : program_(program), is_far_(is_far) {
  for (size_t input = 0; input < program.input_count_; ++input) {
    staged_[input].source = nullptr;
  }
  for (const uint8_t number : program.numbers_) {
    staged_[number].source = nullptr;
  }
}

MapRunner::Tile MapRunner::TileOf(int64_t rows, int64_t columns) {
  return {rows, columns, rows > 1 && columns < kShortRow};
}

inline void MapRunner::Bind(size_t slot, const Strided& operand, const Tile& tile) {
  if (tile.Suits(operand)) {
    places_[slot] = {operand.data, operand.pitch};
    return;
  }
  std::byte* buffer = buffers_.data() + program_.slots_[slot].buffer;
  places_[slot] = {buffer, tile.columns};
  Staged& staged = staged_[slot];
  if (staged.source == operand.data) {
    const bool is_one_value =
        operand.step == 0 && (operand.pitch == 0 || (tile.rows == 1 && staged.rows == 1));
    if (is_one_value ? tile.rows * tile.columns <= staged.rows * staged.columns
                     : tile.rows <= staged.rows && tile.columns == staged.columns) {
      return;
    }
  }
  staged = {operand.data, tile.rows, tile.columns};
  CopyKernelFor(program_.slots_[slot].dtype)({operand.data, operand.pitch, operand.step, buffer,
                                              tile.columns, 1, tile.rows, tile.columns});
}

// Without an output, the result is left in its buffer.
inline void MapRunner::RunSteps(const Strided* inputs, const Strided* output, const Tile& tile) {
  for (size_t input = 0; input < program_.input_count_; ++input) {
    Bind(input, inputs[input], tile);
  }
  for (const uint8_t number : program_.numbers_) {
    Bind(number, {&program_.slots_[number].number, 0, 0}, tile);
  }
  bool has_zero_divisor = false;
  for (const MapProgram::Step& step : program_.steps_) {
    const bool is_last = step.result == program_.result_;
    Rows& result = places_[step.result];
    result = is_last && output != nullptr
                 ? Rows{output->data, output->pitch}
                 : Rows{buffers_.data() + program_.slots_[step.result].buffer, tile.columns};
    MapBlock block;
    bool has_gaps = result.pitch != tile.columns;
    for (size_t index = 0; index < step.operand_count; ++index) {
      const Rows& operand = places_[step.operands[index]];
      block.inputs[index] = operand.data;
      block.input_pitches[index] = operand.pitch;
      has_gaps |= operand.pitch != tile.columns;
    }
    block.output = const_cast<void*>(result.data);
    block.output_pitch = result.pitch;
    block.rows = has_gaps ? tile.rows : 1;
    block.columns = has_gaps ? tile.columns : tile.rows * tile.columns;
    block.parameters = step.parameters.data();
    block.is_far = is_far_ && program_.steps_.size() == 1;
    block.has_zero_divisor = &has_zero_divisor;
    step.kernel(block);
    if (has_zero_divisor) ops::RefuseZeroDivisor();
  }
}

void MapRunner::ComputeTile(const Strided* inputs, const Strided& output, const Tile& tile) {
  if (tile.Suits(output) && !program_.steps_.empty()) return RunSteps(inputs, &output, tile);
  RunSteps(inputs, nullptr, tile);
  const Rows& result = places_[program_.result_];
  if (result.data == output.data) return;
  CopyKernelFor(program_.result_type())({result.data, result.pitch, 1,
                                         const_cast<void*>(output.data), output.pitch, output.step,
                                         tile.rows, tile.columns});
}

void MapRunner::Compute(const Strided* inputs, Strided output, int64_t rows, int64_t columns) {
  const Tile whole = TileOf(rows, columns);
  const int64_t room = program_.tile_elements_;
  if (rows * columns <= room) return ComputeTile(inputs, output, whole);

  bool needs_buffers = program_.steps_.size() > 1 || !program_.numbers_.empty();
  bool transposes = false;
  for (size_t index = 0; index <= program_.input_count_; ++index) {
    const Strided& operand = index < program_.input_count_ ? inputs[index] : output;
    needs_buffers |= !whole.Suits(operand);
    transposes |= operand.pitch == 1 && std::abs(operand.step) > 1;
  }
  if (!needs_buffers) return ComputeTile(inputs, output, whole);

  const int64_t least_rows = transposes ? std::min(rows, kTransposedTileRows) : 1;
  const int64_t tile_columns = std::min(columns, room / least_rows);
  int64_t tile_rows = room / tile_columns;
  if (tile_rows > kTransposedTileRows) tile_rows -= tile_rows % kTransposedTileRows;
  std::array<Strided, ops::ElementwiseProgram::kMaxInputs> moved;
  for (int64_t row = 0; row < rows; row += tile_rows) {
    for (int64_t column = 0; column < columns; column += tile_columns) {
      for (size_t input = 0; input < program_.input_count_; ++input) {
        moved[input] = Moved(inputs[input], program_.slots_[input].size, row, column);
      }
      ComputeTile(
          moved.data(), Moved(output, program_.slots_[program_.result_].size, row, column),
          TileOf(std::min(tile_rows, rows - row), std::min(tile_columns, columns - column)));
    }
  }
}

Strided MapRunner::Evaluate(const Strided* inputs, int64_t rows, int64_t columns) {
  RunSteps(inputs, nullptr,
           program_.steps_.empty() ? Tile{rows, columns, false} : TileOf(rows, columns));
  return {places_[program_.result_].data, places_[program_.result_].pitch, 1};
}

}  // namespace infini::cpu
