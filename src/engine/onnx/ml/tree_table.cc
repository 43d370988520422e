#include "engine/onnx/ml/tree_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "base/format.h"
#include "infini/ops/schemas/trees.h"

namespace infini::engine::onnx::ml {
namespace {

using schema::TreeEnsemble;

// Rows are added after those that they link to, and are reversed in the end.
class TableBuilder {
 public:
  using Link = double;

  explicit TableBuilder(const std::vector<GivenNode>& nodes)
      : nodes_(nodes), links_(nodes.size()), is_open_(nodes.size()) {}

  bool Has(size_t node) const { return links_[node].has_value(); }

  // Without recursion, since a tree may be one long chain.
  Link AddTree(size_t root) {
    for (std::vector<size_t> path = {root}; !path.empty();) {
      const size_t index = path.back();
      const GivenNode& node = nodes_[index];
      const bool is_ready =
          node.mode == GivenNode::kLeaf || (links_[node.if_true] && links_[node.if_false]);
      is_open_[index] = !is_ready;
      if (is_ready) {
        if (!links_[index]) links_[index] = AddNode(node);
        path.pop_back();
        continue;
      }
      const size_t child = links_[node.if_true] ? node.if_false : node.if_true;
      if (is_open_[child]) Fail("its trees have a cycle, through the node at position {}", child);
      path.push_back(child);
    }
    return links_[root].value();
  }

  std::vector<double> Finish(const std::vector<Link>& roots) {
    for (auto root = roots.rbegin(); root != roots.rend(); ++root) {
      const Row empty = {0, HUGE_VAL, TreeEnsemble::kNowhere, TreeEnsemble::kNowhere, 0};
      const Row copy = *root < 0 ? empty : rows_[static_cast<size_t>(*root)];
      rows_.push_back(copy);
    }
    std::vector<double> table;
    table.reserve(rows_.size() * TreeEnsemble::kColumnCount);
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
      for (const size_t column : {TreeEnsemble::kLeft, TreeEnsemble::kRight}) {
        if ((*row)[column] >= 0)
          (*row)[column] = static_cast<double>(rows_.size() - 1) - (*row)[column];
      }
      table.insert(table.end(), row->begin(), row->end());
    }
    return table;
  }

 private:
  using Row = std::array<double, TreeEnsemble::kColumnCount>;

  // Where a test leads.
  struct Exits {
    Link yes;
    Link no;
    bool is_nan_yes;

    Exits Negated() const { return {no, yes, !is_nan_yes}; }
  };

  Link Add(const Row& row) {
    rows_.push_back(row);
    return static_cast<Link>(rows_.size() - 1);
  }

  Link AtMost(double feature, double bound, Exits exits) {
    return Add({feature, bound, exits.yes, exits.no, exits.is_nan_yes ? 1.0 : 0.0});
  }

  // A test that no number passes.
  Link Never(double feature, Exits exits) { return AtMost(feature, HUGE_VAL, exits.Negated()); }

  Link Below(double feature, double bound, Exits exits) {
    if (bound == -HUGE_VAL) return Never(feature, exits);
    return AtMost(feature, std::nextafter(bound, -HUGE_VAL), exits);
  }

  // By bisection of sorted members.
  Link Among(double feature, std::span<const double> members, Exits exits) {
    if (members.empty()) return Never(feature, exits);
    if (members.size() == 1) {
      const Link not_above = Below(feature, members[0], exits.Negated());
      return AtMost(feature, members[0], {not_above, exits.no, true});
    }
    const size_t half = members.size() / 2;
    const Link higher = Among(feature, members.subspan(half), exits);
    const Link lower = Among(feature, members.first(half), exits);
    return AtMost(feature, members[half - 1], {lower, higher, true});
  }

  Link AddNode(const GivenNode& node) {
    if (node.mode == GivenNode::kLeaf) {
      Link next = TreeEnsemble::kNowhere;
      for (auto vote = node.votes.rbegin(); vote != node.votes.rend(); ++vote) {
        next = Add({static_cast<double>(-1 - vote->target), vote->weight, next,
                    TreeEnsemble::kNowhere, 0});
      }
      return next;
    }
    const auto feature = static_cast<double>(node.feature);
    const double value = node.threshold;
    // NaN differs from everything.
    const Exits exits{links_[node.if_true].value(), links_[node.if_false].value(),
                      node.is_nan_true || node.mode == GivenNode::kNeq};
    if (node.mode == GivenNode::kMember) {
      std::vector<double> members = node.members;
      std::ranges::sort(members);
      return Among(feature, members, exits);
    }
    if (std::isnan(value))
      return Never(feature, node.mode == GivenNode::kNeq ? exits.Negated() : exits);
    switch (node.mode) {
      case GivenNode::kLeq: return AtMost(feature, value, exits);
      case GivenNode::kLt: return Below(feature, value, exits);
      case GivenNode::kGte: return Below(feature, value, exits.Negated());
      case GivenNode::kGt: return AtMost(feature, value, exits.Negated());
      case GivenNode::kEq: return Among(feature, {&value, 1}, exits);
      default: return Among(feature, {&value, 1}, exits.Negated());
    }
  }

  const std::vector<GivenNode>& nodes_;
  std::vector<std::optional<Link>> links_;
  std::vector<bool> is_open_;  // It lies on the present path.
  std::vector<Row> rows_;
};

}  // namespace

std::vector<double> TreeTable(const std::vector<GivenNode>& nodes,
                              const std::vector<size_t>& roots) {
  TableBuilder builder(nodes);
  std::vector<TableBuilder::Link> links;
  links.reserve(roots.size());
  for (const size_t root : roots) {
    links.push_back(builder.AddTree(root));
  }
  // A link that leads back cuts off a part of its tree, which may then pass for the whole.
  std::optional<TableBuilder> scratch;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (nodes[index].mode == GivenNode::kLeaf || builder.Has(index)) continue;
    if (!scratch) scratch.emplace(builder);
    scratch.value().AddTree(index);
  }
  return builder.Finish(links);
}

}  // namespace infini::engine::onnx::ml
