#pragma once

#include "infini/ops/schemas/matmul.h"

namespace infini::ops {

// The sizes of a grouped_matmul, and the group of each row of its result.
class GroupedProduct : public schema::GroupedMatMul {
 public:
  explicit GroupedProduct(const Problem& problem);

  // Rows are numbered by token, and then by choice. Throws Error for a group that does not exist.
  int64_t GroupOf(const Arguments& arguments, int64_t row) const;
  // Lists the rows by group, and leaves in `ends` where each group's end. That has groups + 1
  // places.
  void SortRows(const Arguments& arguments, int64_t* sorted, int64_t* ends) const;

  int64_t choices;
  int64_t rows;
  int64_t groups;
  int64_t depth;
  int64_t columns;

 private:
  Operand indices_;
};

}  // namespace infini::ops
