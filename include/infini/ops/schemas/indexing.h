// Operators that read, write or find elements by index.
#pragma once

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
