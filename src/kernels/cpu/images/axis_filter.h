// One pass of a separable filter, such as a pool or a resize, along one axis.
#pragma once

#include "infini/ops/layout.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

// Lines of [positions][inner] elements. Pitches count elements, and the inner ones are contiguous.
struct LinePitches {
  int64_t line;
  int64_t position;
};

struct PositionRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// The inner elements go in the lanes. If they are too few, the lanes hold neighbouring positions of
// a sliding window, or else lines are transposed into them.
class AxisFilter {
 public:
  struct Shape {
    int64_t source_positions;
    int64_t target_positions;
    int64_t inner;
    LinePitches source;
    LinePitches target;
    // Positions whose taps are those of the first, moved along by one place each.
    PositionRange sliding = {};
  };

  // The ranges are those of the positions to compute, which the target starts with.
  struct Work {
    const void* source;
    void* target;
    int64_t lines;
    const Tap* taps;
    const TapRange* ranges;
    int64_t positions;
  };

  AxisFilter(TapKernel kernel, rt::DataType dtype, const Shape& shape);

  bool needs_whole_lines() const { return transposes() || slides_; }
  // A call is best given a multiple of so many lines.
  int64_t batch() const { return batch_; }
  size_t scratch_bytes() const;

  void Run(const Work& work, void* scratch) const;

 private:
  bool transposes() const { return batch_ > 1; }
  void Slide(const Work& work, const void* source, void* target) const;
  void Transpose(bool is_inward, const void* lines, LinePitches pitches, int64_t positions,
                 int64_t count, void* lanes) const;

  TapKernel kernel_;
  rt::DataType dtype_;
  Shape shape_;
  int64_t batch_ = 1;
  bool slides_ = false;
};

}  // namespace infini::cpu
