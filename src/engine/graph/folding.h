// Computes a node's results at load, if its inputs are constants and the budget allows.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/graph/constant_tensor.h"
#include "engine/graph/load_budget.h"
#include "infini/ops.h"

namespace infini::engine {

struct Node;

class Folder {
 public:
  Folder(LoadBudget& budget, int threads) : budget_(budget), threads_(threads) {}

  // Empty if the node is left to the run. `results` are what the operator's rules give. Throws
  // Error for bad data, such as an index out of range.
  std::vector<ConstantTensor> Fold(const Node& node, const std::vector<ops::TensorInfo>& results);

  void StartFoldingDequantization() { folds_dequantization_ = true; }

 private:
  struct Cost {
    double bytes = 0;
    double visits = 0;
    double scratch_bytes = 0;
  };

  std::vector<ConstantTensor> Compute(const Node& node,
                                      const std::vector<ops::TensorInfo>& results);
  // Empty if only the data could tell it.
  std::optional<Cost> CostOf(const Node& node, const std::vector<ops::TensorInfo>& results) const;
  void AddCostOfProduct(const Node& node, const std::vector<ops::TensorInfo>& results,
                        Cost& cost) const;
  bool Affords(const Cost& cost) const;
  bool TryToPay(const Cost& cost);
  bool TryToPayForView(const ConstantTensor& view);

  LoadBudget& budget_;
  int threads_;
  std::unordered_set<std::string> paid_views_;
  // By operator and inputs. Layers and branches that share a weight then share what is made of it.
  std::unordered_map<std::string, ConstantTensor::Weak> computed_;
  bool folds_dequantization_ = false;
};

}  // namespace infini::engine
