// What the kernels of tree_ensemble share.
#pragma once

#include <cmath>

#include "infini/ops/kernel.h"

namespace infini::ops {

// From the layout of the flattened table.
Layout TreeTableOf(const Layout& nodes);

// One row of the table, with its links checked.
struct TreeNode {
  // Throws Error for a number that is out of range.
  static TreeNode Read(const double* table, const Layout& layout, int64_t index);

  bool is_vote() const { return feature < 0; }
  int64_t target() const { return -1 - feature; }

  int64_t feature;
  double value;
  int64_t left;  // Negative for nowhere, as is the next.
  int64_t right;
  bool nan_goes_left;
};

// Throws Error unless these indices, the highest in use, lie within the input and the output.
void CheckTreeIndices(int64_t feature, int64_t features, int64_t target, int64_t targets);

// Combines the votes for one target, in the order of the trees.
class VoteTally {
 public:
  explicit VoteTally(const Attributes& attributes);

  bool is_sum() const { return kind_ == kSum; }
  double start() const { return is_sum() ? 0 : NAN; }
  double Add(double total, double vote) const {
    if (is_sum()) return total + vote;
    return kind_ == kMin ? std::fmin(total, vote) : std::fmax(total, vote);
  }
  double Result(double total) const { return is_sum() || !std::isnan(total) ? total : 0; }

 private:
  enum Kind : uint8_t { kSum, kMin, kMax } kind_;
};

}  // namespace infini::ops
