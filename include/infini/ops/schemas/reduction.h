// Operators that combine or rank the elements along some axes.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// reduce_sum, reduce_mean, reduce_prod, reduce_max and reduce_min.
struct Reduce {
  enum Input : std::size_t { kInput, kAxes };
  static Parameters Inputs() { return {{"input"}, OptionalShapeOperand("axes")}; }
};

// One of those, named by the attribute "reduction", of the result of an elementwise program.
struct FusedReduce {
  static constexpr const char* kName = "fused_reduce";
  enum Input : std::size_t { kAxes, kFirstInput };
  static Parameters Inputs() {
    return {ShapeOperand("axes"), {"inputs", ops::Role::kData, ops::Presence::kOneOrMore}};
  }
};

struct RunningTotal {
  static constexpr const char* kName = "running_total";
  enum Input : std::size_t { kInput, kAxis };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("axis")}; }
};

struct TopK {
  static constexpr const char* kName = "top_k";
  enum Input : std::size_t { kInput, kK };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("k")}; }
  enum Output : std::size_t { kOut, kIndices };
  static std::vector<std::string> Outputs() { return {"out", "indices"}; }
};

}  // namespace infini::schema

namespace infini::ops {

// A reduction's input, split by axis. `output` has the shape of `kept`.
struct INFINI_API ReductionAxes {
  Layout kept;
  Layout reduced;
  Layout output;

  explicit ReductionAxes(const Problem& problem);
};

}  // namespace infini::ops
