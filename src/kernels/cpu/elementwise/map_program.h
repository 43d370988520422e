// The elementwise engine. A formula becomes a list of microkernels, which run one after the other
// on tiles that stay in the first-level cache. So a formula of any length is one pass over memory.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "infini/ops/program.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

// Where a block of elements lies. The pitch leads from row to row, and the step along a row.
struct Strided {
  const void* data;
  int64_t pitch;
  int64_t step;
};

using Formula = std::function<ops::Expression(const ops::Expressions& inputs)>;

// Null if there is none. `input` is the type of the operator's last.
MapKernel FindMapKernel(std::string_view op, rt::DataType input, rt::DataType output);

class MapProgram {
 public:
  // Empty if an operator or a type has no vector form.
  static std::optional<MapProgram> Compile(const std::vector<rt::DataType>& inputs,
                                           const Formula& formula);

  rt::DataType result_type() const { return slots_[result_].dtype; }
  rt::DataType input_type(size_t input) const { return slots_[input].dtype; }
  size_t input_count() const { return input_count_; }
  size_t step_count() const { return steps_.size(); }
  int64_t tile_elements() const { return tile_elements_; }

 private:
  friend class MapCompiler;
  friend class MapRunner;

  static constexpr size_t kMaxSlots = 160;
  static constexpr int64_t kBufferBytes = int64_t{48} * 1024;

  // An input, a number, or the result of a step.
  struct Slot {
    rt::DataType dtype;
    int64_t size;         // Of an element.
    int64_t buffer = 0;   // The offset of its tile. Results that do not live at once share one.
    uint64_t number = 0;  // As an element.
  };

  struct Step {
    MapKernel kernel;
    std::array<uint8_t, 3> operands;
    uint8_t operand_count;
    uint8_t result;
    std::array<float, 2> parameters;
  };

  std::vector<Slot> slots_;  // The inputs come first.
  size_t input_count_ = 0;
  std::vector<uint8_t> numbers_;
  std::vector<Step> steps_;
  size_t result_ = 0;
  int64_t tile_elements_ = 0;
};

// Runs a program for one thread, on its stack. An operand whose rows are not contiguous is copied
// to a buffer, and one that repeats stays there, so the inputs must not change while this lives.
// Only the output may be one of them, element for element.
class MapRunner {
 public:
  // `is_far` is as in MapBlock.
  explicit MapRunner(const MapProgram& program, bool is_far = false);

  // Throws Error for an integer division by zero.
  void Compute(const Strided* inputs, Strided output, int64_t rows, int64_t columns);

  // The results for at most a tile's elements, in contiguous rows that last until the next call. A
  // program without steps takes any number, if its input's rows are contiguous.
  Strided Evaluate(const Strided* inputs, int64_t rows, int64_t columns);

 private:
  struct Rows {
    const void* data;
    int64_t pitch;
  };

  struct Tile {
    int64_t rows;
    int64_t columns;
    bool is_flat;  // Its rows are so short that all operands have to lie without gaps.

    bool Suits(const Strided& operand) const {
      return (operand.step == 1 || columns == 1) && (!is_flat || operand.pitch == columns);
    }
  };

  // What a slot's buffer holds.
  struct Staged {
    const void* source;
    int64_t rows;
    int64_t columns;
  };

  static Tile TileOf(int64_t rows, int64_t columns);
  void Bind(size_t slot, const Strided& operand, const Tile& tile);
  void RunSteps(const Strided* inputs, const Strided* output, const Tile& tile);
  void ComputeTile(const Strided* inputs, const Strided& output, const Tile& tile);

  const MapProgram& program_;
  bool is_far_;
  // These are left uninitialised, so that a runner costs nothing to make.
  std::array<Rows, MapProgram::kMaxSlots> places_;
  std::array<Staged, MapProgram::kMaxSlots> staged_;
  alignas(64) std::array<std::byte, MapProgram::kBufferBytes> buffers_;
};

}  // namespace infini::cpu
