// The three forms of tree ensembles in ai.onnx.ml.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "engine/onnx/ml/shared.h"
#include "engine/onnx/ml/tree_table.h"
#include "infini/ops/schemas/trees.h"

namespace infini::engine::onnx::ml {
namespace {

struct GivenTrees {
  std::vector<GivenNode> nodes;
  std::vector<size_t> roots;
};

template <typename List>
List WithLength(List list, size_t length, std::string_view name) {
  if (list.size() != length) Fail("{} must have {} entries, but has {}", name, length, list.size());
  return list;
}

ops::Ints IntsOfLength(OnnxNode& node, const std::string& name, size_t length) {
  return WithLength(node.Ints(name), length, name);
}

size_t CheckedIndex(int64_t index, size_t count, std::string_view name) {
  if (index < 0 || static_cast<size_t>(index) >= count)
    Fail("{} holds {}, which is not from 0 to below {}", name, index, count);
  return static_cast<size_t>(index);
}

// What both the old and the new form say of each node in the same way.
std::vector<GivenNode> NodesWithFeatures(OnnxNode& node, const std::vector<double>& thresholds) {
  node.Ignore("nodes_hitrates");
  const ops::Ints features = IntsOfLength(node, "nodes_featureids", thresholds.size());
  ops::Ints nan_flags = node.Ints("nodes_missing_value_tracks_true");
  if (nan_flags.empty()) nan_flags.resize(thresholds.size());
  nan_flags = WithLength(nan_flags, thresholds.size(), "nodes_missing_value_tracks_true");
  std::vector<GivenNode> nodes(thresholds.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    nodes[index] = {.feature = features[index],
                    .threshold = thresholds[index],
                    .is_nan_true = nan_flags[index] != 0};
  }
  return nodes;
}

GivenNode::Mode ModeNamed(std::string_view name) {
  constexpr std::array kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                 "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (name == "LEAF") return GivenNode::kLeaf;
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) Fail("nodes_modes holds \"{}\", which is no mode", name);
  return static_cast<GivenNode::Mode>(found - kNames.begin());
}

// Of each tree, the first split that no other leads to, or its leaf if it has no split.
std::vector<size_t> RootsOf(const std::vector<GivenNode>& nodes, const ops::Ints& tree_ids) {
  std::vector<bool> is_child(nodes.size());
  std::set<int64_t> with_splits;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (nodes[index].mode == GivenNode::kLeaf) continue;
    is_child[nodes[index].if_true] = is_child[nodes[index].if_false] = true;
    with_splits.insert(tree_ids[index]);
  }
  std::set<int64_t> rootless(tree_ids.begin(), tree_ids.end());
  std::vector<size_t> roots;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (nodes[index].mode == GivenNode::kLeaf && with_splits.contains(tree_ids[index])) continue;
    if (!is_child[index] && rootless.erase(tree_ids[index]) > 0) roots.push_back(index);
  }
  if (!rootless.empty()) Fail("tree {} has a cycle, and so no root", *rootless.begin());
  return roots;
}

// The form in which a tree's number and its own name each node. The votes' attributes start with
// `prefix`.
GivenTrees ReadNumberedTrees(OnnxNode& node, const std::string& prefix, size_t targets) {
  node.Ignore("nodes_hitrates_as_tensor");
  GivenTrees trees{NodesWithFeatures(node, Reals(node, "nodes_values")), {}};
  const size_t count = trees.nodes.size();
  const ops::Ints tree_ids = IntsOfLength(node, "nodes_treeids", count);
  const ops::Ints node_ids = IntsOfLength(node, "nodes_nodeids", count);
  std::map<std::pair<int64_t, int64_t>, size_t> positions;
  for (size_t index = 0; index < count; ++index) {
    if (!positions.try_emplace({tree_ids[index], node_ids[index]}, index).second)
      Fail("tree {} has node {} twice", tree_ids[index], node_ids[index]);
  }
  const auto find = [&](int64_t tree, int64_t id) {
    const auto found = positions.find({tree, id});
    if (found == positions.end()) Fail("tree {} refers to node {}, which is missing", tree, id);
    return found->second;
  };

  const auto modes = WithLength(node.Strings("nodes_modes"), count, "nodes_modes");
  const ops::Ints true_ids = IntsOfLength(node, "nodes_truenodeids", count);
  const ops::Ints false_ids = IntsOfLength(node, "nodes_falsenodeids", count);
  for (size_t index = 0; index < count; ++index) {
    GivenNode& given = trees.nodes[index];
    given.mode = ModeNamed(modes[index]);
    if (given.mode == GivenNode::kLeaf) continue;
    given.if_true = find(tree_ids[index], true_ids[index]);
    given.if_false = find(tree_ids[index], false_ids[index]);
  }
  trees.roots = RootsOf(trees.nodes, tree_ids);

  const std::vector<double> weights = Reals(node, prefix + "weights");
  const ops::Ints vote_trees = IntsOfLength(node, prefix + "treeids", weights.size());
  const ops::Ints vote_nodes = IntsOfLength(node, prefix + "nodeids", weights.size());
  const ops::Ints vote_targets = IntsOfLength(node, prefix + "ids", weights.size());
  for (size_t index = 0; index < weights.size(); ++index) {
    CheckedIndex(vote_targets[index], targets, prefix + "ids");
    trees.nodes[find(vote_trees[index], vote_nodes[index])].votes.push_back(
        {vote_targets[index], weights[index]});
  }
  return trees;
}

template <typename T>
std::vector<T> TensorElements(OnnxNode& node, const char* name) {
  const Term tensor = node.Tensor(name);
  return tensor != nullptr ? ElementsOf<T>(tensor) : std::vector<T>();
}

// The form of TreeEnsemble, in which splits and leaves each go by their position.
GivenTrees ReadIndexedTrees(OnnxNode& node, size_t targets) {
  GivenTrees trees{NodesWithFeatures(node, TensorElements<double>(node, "nodes_splits")), {}};
  const size_t splits = trees.nodes.size();
  const std::vector<double> weights = TensorElements<double>(node, "leaf_weights");
  const ops::Ints leaf_targets = IntsOfLength(node, "leaf_targetids", weights.size());
  for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
    CheckedIndex(leaf_targets[leaf], targets, "leaf_targetids");
    trees.nodes.push_back({.votes = {{leaf_targets[leaf], weights[leaf]}}});
  }
  for (const auto& [side, link] :
       {std::pair{"true", &GivenNode::if_true}, {"false", &GivenNode::if_false}}) {
    const std::string name = Format("nodes_{}nodeids", side);
    const ops::Ints ids = IntsOfLength(node, name, splits);
    const ops::Ints are_leaves = IntsOfLength(node, Format("nodes_{}leafs", side), splits);
    for (size_t index = 0; index < splits; ++index) {
      trees.nodes[index].*link = are_leaves[index] != 0
                                     ? splits + CheckedIndex(ids[index], weights.size(), name)
                                     : CheckedIndex(ids[index], splits, name);
    }
  }

  const auto modes =
      WithLength(TensorElements<int64_t>(node, "nodes_modes"), splits, "nodes_modes");
  const std::vector<double> members = TensorElements<double>(node, "membership_values");
  auto next_member = members.begin();
  for (size_t index = 0; index < splits; ++index) {
    GivenNode& given = trees.nodes[index];
    given.mode =
        static_cast<GivenNode::Mode>(CheckedIndex(modes[index], GivenNode::kLeaf, "nodes_modes"));
    if (given.mode != GivenNode::kMember) continue;
    if (next_member == members.end()) Fail("membership_values has no set for node {}", index);
    const auto end =
        std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    given.members.assign(next_member, end);
    next_member = end == members.end() ? end : end + 1;
  }
  for (const int64_t root : node.Ints("tree_roots")) {
    trees.roots.push_back(CheckedIndex(root, splits, "tree_roots"));
  }
  return trees;
}

// In float64 for an input of that type, and otherwise in float32.
Term Votes(OnnxNode& node, GivenTrees trees, int64_t targets, std::string_view aggregate) {
  const bool is_sum = aggregate == "SUM" || aggregate == "AVERAGE";
  for (GivenNode& given : trees.nodes) {
    if (given.mode != GivenNode::kLeaf) CheckedIndex(given.feature, INT32_MAX, "nodes_featureids");
    if (is_sum)
      std::erase_if(given.votes, [](const GivenNode::Vote& vote) { return vote.weight == 0; });
  }
  const Term given = Rows(node);
  const Term x = given.dtype() == DataType::kFloat64 ? given : given.Cast(DataType::kFloat32);
  const std::vector<double> table = TreeTable(trees.nodes, trees.roots);
  node.graph().budget().EarnForElements(std::ssize(trees.nodes));
  const char* extreme = aggregate == "MIN" ? "min" : "max";
  const Term totals =
      x.With(schema::TreeEnsemble::kName, {ListOf(node.graph(), DataType::kFloat64, table)},
             {{"trees", static_cast<int64_t>(trees.roots.size())},
              {"targets", targets},
              {"aggregate", is_sum ? "sum" : extreme}});
  return aggregate == "AVERAGE" ? totals / trees.roots.size() : totals;
}

Term WithBase(OnnxNode& node, Term scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  const Term list = ListOf(node.graph(), scores.dtype(), base);
  return scores + (base.size() == 1 ? list : list.WithShape({scores.Size(1)}, "base_values"));
}

Term TreeEnsembleRegressor(OnnxNode& node) {
  const int64_t targets = node.PositiveInt("n_targets", 1);
  GivenTrees trees = ReadNumberedTrees(node, "target_", targets);
  // With one target, ONNX Runtime reads a leaf's first vote, and skl2onnx repeats it for each
  // class.
  for (GivenNode& given : trees.nodes) {
    if (targets == 1 && given.votes.size() > 1) given.votes.resize(1);
  }
  const Term totals = Votes(node, std::move(trees), targets,
                            node.Choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return Transformed(WithBase(node, totals, Reals(node, "base_values")), TransformOf(node))
      .Cast(DataType::kFloat32);
}

// Exporters give two classes one score, in favour of the second. It is a probability if no weight
// is negative and no transform follows, and otherwise a margin.
Term ScoresOfTwoClasses(OnnxNode& node, GivenTrees trees, std::vector<double> base) {
  bool has_negative = false;
  for (GivenNode& given : trees.nodes) {
    for (GivenNode::Vote& vote : given.votes) {
      if (base.size() == 2) base = {base[vote.target]};
      vote.target = 0;
      has_negative = has_negative || vote.weight < 0;
    }
  }
  const Term score = WithBase(node, Votes(node, std::move(trees), 1, "SUM"), base);
  const std::string_view transform = TransformOf(node);
  const bool is_probability = transform == "PROBIT" || (transform == "NONE" && !has_negative);
  return is_probability ? Concat({1 - score, score}, 1) : BothClasses(score);
}

Outputs TreeEnsembleClassifier(OnnxNode& node) {
  const Term labels = Labels(node, "classlabels_int64s");
  const int64_t classes = labels.KnownSize(0).value();
  GivenTrees trees = ReadNumberedTrees(node, "class_", classes);
  const std::vector<double> base = Reals(node, "base_values");
  const ops::Ints ids = node.Ints("class_ids");
  const bool has_one_score = classes == 2 && std::set(ids.begin(), ids.end()).size() == 1;
  const Term scores = has_one_score
                          ? ScoresOfTwoClasses(node, std::move(trees), base)
                          : WithBase(node, Votes(node, std::move(trees), classes, "SUM"), base);
  return {BestLabel(labels, scores),
          Transformed(scores, TransformOf(node)).Cast(DataType::kFloat32)};
}

Term IndexedTreeEnsemble(OnnxNode& node) {
  constexpr std::array kAggregates = {"AVERAGE", "SUM", "MIN", "MAX"};
  constexpr std::array kTransforms = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const auto chosen = [&](const auto& names, const char* attribute, int64_t usual) {
    return names[CheckedIndex(node.Int(attribute, usual), names.size(), attribute)];
  };
  const int64_t targets = node.PositiveInt("n_targets");
  const Term totals = Votes(node, ReadIndexedTrees(node, targets), targets,
                            chosen(kAggregates, "aggregate_function", 1));
  return Transformed(totals, chosen(kTransforms, "post_transform", 0)).Cast(node.Input(0).dtype());
}

}  // namespace

void AddTreeLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ai.onnx.ml.TreeEnsemble", IndexedTreeEnsemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", TreeEnsembleClassifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", TreeEnsembleRegressor},
  });
}

}  // namespace infini::engine::onnx::ml
