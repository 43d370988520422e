#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// The part of a pad problem's input that remains, and its place in the output.
struct INFINI_API PadGeometry {
  enum class Mode { kConstant, kEdge, kReflect, kWrap };

  // Throws Error if nothing remains to repeat.
  explicit PadGeometry(const Problem& problem);

  Mode mode;
  Layout kept;
  int64_t first_kept = 0;  // Its offset in the input.
  Sizes before;
};

// A tile problem as a copy between two layouts of one shape.
struct INFINI_API TileLayouts {
  explicit TileLayouts(const Problem& problem);

  Layout source;
  Layout target;
};

}  // namespace infini::ops
