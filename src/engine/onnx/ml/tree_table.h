// From trees as a file describes them to the table of tree_ensemble, which has one comparison.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace infini::engine::onnx::ml {

struct GivenNode {
  // The comparisons are numbered as in TreeEnsemble.
  enum Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember, kLeaf };
  struct Vote {
    int64_t target;
    double weight;
  };

  Mode mode = kLeaf;
  int64_t feature = 0;
  double threshold = 0;
  std::vector<double> members = {};
  size_t if_true = 0;  // These two are indices among the nodes.
  size_t if_false = 0;
  bool is_nan_true = false;
  std::vector<Vote> votes = {};
};

// The table's rows, one after another. Throws Error for a cycle.
std::vector<double> TreeTable(const std::vector<GivenNode>& nodes,
                              const std::vector<size_t>& roots);

}  // namespace infini::engine::onnx::ml
