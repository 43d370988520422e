// Ensembles of decision trees.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// The input is [rows, features], and the result [rows, "targets"]. Each row's path through each
// tree ends in votes, which "aggregate" combines by target: "sum", "min" or "max". A target without
// a vote gets 0.
//
// The nodes are a float64 table of these columns, flattened, whose first "trees" rows are the
// roots. A link is the index of a later row, or kNowhere.
struct TreeEnsemble {
  static constexpr const char* kName = "tree_ensemble";
  enum Input : std::size_t { kInput, kNodes };
  static Parameters Inputs() { return {{"input"}, {"nodes"}}; }

  enum Column : std::size_t {
    kFeature,  // For a vote, -1 - target.
    kValue,    // A threshold that is not NaN, or the weight of a vote.
    kLeft,     // Taken if feature <= threshold. For a vote, the next one of its leaf.
    kRight,
    kNanGoesLeft,
    kColumnCount,
  };
  static constexpr double kNowhere = -1;
};

}  // namespace infini::schema
