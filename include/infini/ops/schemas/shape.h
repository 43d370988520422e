// Operators that rearrange, repeat or check a tensor, or make one from sizes.
#pragma once

#include <cstdint>

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct Reshape {
  static constexpr const char* kName = "reshape";
  enum Input : std::size_t { kInput, kShape };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("shape")}; }
};

struct Expand {
  static constexpr const char* kName = "expand";
  enum Input : std::size_t { kInput, kShape };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("shape")}; }
};

struct Squeeze {
  static constexpr const char* kName = "squeeze";
  enum Input : std::size_t { kInput, kAxes };
  static Parameters Inputs() { return {{"input"}, OptionalShapeOperand("axes")}; }
};

struct Unsqueeze {
  static constexpr const char* kName = "unsqueeze";
  enum Input : std::size_t { kInput, kAxes };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("axes")}; }
};

struct Slice {
  static constexpr const char* kName = "slice";
  enum Input : std::size_t { kInput, kStarts, kEnds, kAxes, kSteps };
  static Parameters Inputs() {
    return {{"input"},
            ShapeOperand("starts"),
            ShapeOperand("ends"),
            OptionalShapeOperand("axes"),
            OptionalShapeOperand("steps")};
  }
};

struct SplitPart {
  static constexpr const char* kName = "split_part";
  enum Input : std::size_t { kInput, kSizes };
  static Parameters Inputs() { return {{"input"}, OptionalShapeOperand("sizes")}; }
};

struct Frames {
  static constexpr const char* kName = "frames";
  enum Input : std::size_t { kInput, kLength, kStep };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("length"), ShapeOperand("step")}; }
};

struct Pad {
  static constexpr const char* kName = "pad";
  enum Input : std::size_t { kInput, kPads, kValue, kAxes };
  static Parameters Inputs() {
    return {{"input"}, ShapeOperand("pads"), {"value"}, OptionalShapeOperand("axes")};
  }
};

struct Tile {
  static constexpr const char* kName = "tile";
  enum Input : std::size_t { kInput, kRepeats };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("repeats")}; }
};

struct Range {
  static constexpr const char* kName = "range";
  enum Input : std::size_t { kStart, kLimit, kStep };
  static Parameters Inputs() {
    return {ShapeOperand("start"), ShapeOperand("limit"), ShapeOperand("step")};
  }
};

struct RequireShape {
  static constexpr const char* kName = "require_shape";
  enum Input : std::size_t { kInput, kShape };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("shape")}; }
};

struct RequireRange {
  static constexpr const char* kName = "require_range";
  enum Input : std::size_t { kInput, kHighest };
  static Parameters Inputs() { return {{"input"}, {"highest"}}; }
};

}  // namespace infini::schema

namespace infini::ops {

// The part of a pad problem's input that remains, and its place in the output.
struct INFINI_API PadGeometry {
  enum class Mode { kConstant, kEdge, kReflect, kWrap };

  // Throws Error if nothing remains to repeat.
  explicit PadGeometry(const Problem& problem);

  Mode mode;
  Layout kept;
  std::int64_t first_kept = 0;  // Its offset in the input.
  Sizes before;
};

// A tile problem as a copy between two layouts of one shape.
struct INFINI_API TileLayouts {
  explicit TileLayouts(const Problem& problem);

  Layout source;
  Layout target;
};

}  // namespace infini::ops
