// Depth-first tiling: a chain of cheap steps on a large image runs band by band, so that what
// passes between them stays in the cache.
#pragma once

#include <vector>

#include "engine/plan/shapes.h"

namespace infini::engine {

inline constexpr size_t kRowAxis = 2;

struct RowRange {
  int64_t begin;
  int64_t end;
};

// A step whose rows of output each need a few rows of its first input.
struct ChainStep {
  size_t index;  // In the program.
  int64_t input_rows;
  int64_t output_rows;
  int64_t extent = 1;
  int64_t stride = 1;
  int64_t pad_begin = 0;

  // It may reach into the padding.
  RowRange Reach(RowRange output) const {
    return {output.begin * stride - pad_begin, (output.end - 1) * stride - pad_begin + extent};
  }

  RowRange Reads(RowRange output) const {
    const RowRange reach = Reach(output);
    return {std::max<int64_t>(reach.begin, 0), std::min(reach.end, input_rows)};
  }
};

// Each step is the only reader of the one before it.
struct TiledChain {
  std::vector<ChainStep> steps;
  int64_t bands = 1;  // Per image.

  RowRange Band(int64_t band) const {
    const int64_t rows = steps.back().output_rows;
    return {rows * band / bands, rows * (band + 1) / bands};
  }
};

// False if no shapes could give the stage a chain.
bool MayHaveChains(const Program& program, const Stage& stage);

std::vector<TiledChain> FindTiledChains(const Program& program, const Stage& stage,
                                        const StageShapes& shapes, int threads);

}  // namespace infini::engine
