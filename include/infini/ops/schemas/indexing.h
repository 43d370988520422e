// Operators that read, write or find elements by index.
#pragma once

#include <cstdint>

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// gather, gather_elements and gather_nd.
struct Gather {
  enum Input : std::size_t { kInput, kIndices };
  static Parameters Inputs() { return {{"input"}, {"indices"}}; }
};

// scatter_elements and scatter_nd.
struct Scatter {
  enum Input : std::size_t { kInput, kIndices, kUpdates };
  static Parameters Inputs() { return {{"input"}, {"indices"}, {"updates"}}; }

  enum class Merge { kReplace, kAdd, kMultiply, kMax, kMin };
  INFINI_API static Merge MergeOf(const ops::Attributes& attributes);
};

struct Nonzero {
  static constexpr const char* kName = "nonzero";
  enum Input : std::size_t { kInput, kCount };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("count")}; }
};

struct UniqueRows {
  static constexpr const char* kName = "unique_rows";
  enum Input : std::size_t { kInput };
  static Parameters Inputs() { return {{"input"}}; }
  enum Output : std::size_t { kFirstRows, kGroupOfRow, kGroupSizes, kGroupCount };
  static std::vector<std::string> Outputs() {
    return {"first_rows", "group_of_row", "group_sizes", "group_count"};
  }
};

}  // namespace infini::schema

namespace infini::ops {

// What gathers read and scatters write: for each position along the leading axes of a dense side
// (a gather's output, a scatter's updates), indices select a block of the data's trailing axes.
struct INFINI_API IndexedBlocks {
  // Strides along the leading axes.
  Sizes data_strides;
  Sizes index_strides;
  Layout indexed_axes;          // Of the data. Each position has one index for each.
  std::int64_t index_step = 0;  // Between the indices of one position.
  Layout block = {};

  static IndexedBlocks Slices(const Layout& data, const Layout& indices, std::size_t axis);
  static IndexedBlocks Elements(const Layout& data, const Layout& indices, std::size_t axis);
  static IndexedBlocks Coordinates(const Layout& data, const Layout& indices,
                                   std::size_t batch_axes);

  // The dense side's trailing axes.
  Layout BlockOf(const Layout& dense) const {
    return dense.Axes(data_strides.size(), dense.rank());
  }
};

}  // namespace infini::ops
