// Computes a node's results at load, if its inputs are constants and the budget allows.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "engine/graph/load_budget.h"
#include "infini/ops.h"

namespace infini::engine {

struct Node;

class Folder {
 public:
  Folder(LoadBudget& budget, int threads) : budget_(budget), threads_(threads) {}

  // Empty if the node is left to the run. `results` are what the operator's rules give. Throws
  // Error for bad data, such as an index out of range.
  std::vector<ops::Array> Fold(const Node& node, const std::vector<ops::TensorInfo>& results);

 private:
  struct Cost {
    double bytes = 0;
    double visits = 0;
    double scratch_bytes = 0;
  };

  // Empty if only the data could tell it.
  std::optional<Cost> CostOf(const Node& node, const std::vector<ops::TensorInfo>& results) const;
  void AddCostOfProduct(const Node& node, const std::vector<ops::TensorInfo>& results,
                        Cost& cost) const;
  bool Affords(const Cost& cost) const;
  bool TryToPay(const Cost& cost);
  bool TryToPayForView(const ops::Array& view);

  LoadBudget& budget_;
  int threads_;
  std::unordered_set<std::string> paid_views_;
};

}  // namespace infini::engine
