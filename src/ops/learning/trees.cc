#include "ops/learning/trees.h"

#include "base/arithmetic.h"
#include "infini/ops/schemas/trees.h"
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using schema::TreeEnsemble;

PreparedKernel PrepareTrees(const Problem& problem) {
  const Layout& output = problem.output().layout;
  const auto run = [=, input = problem.input(TreeEnsemble::kInput),
                    table = TreeTableOf(problem.input(TreeEnsemble::kNodes).layout),
                    trees = problem.attributes.GetInt("trees"),
                    tally = VoteTally(problem.attributes)](const Arguments& arguments) {
    const int64_t targets = output.shape[1];
    auto* const totals = static_cast<double*>(arguments.workspace);
    const auto visit = [&](int64_t row, int64_t index) {
      const auto node = TreeNode::Read(arguments.input<double>(TreeEnsemble::kNodes), table, index);
      CheckTreeIndices(node.feature, input.shape()[1], node.target(), targets);
      if (node.is_vote()) {
        totals[node.target()] = tally.Add(totals[node.target()], node.value);
        return node.left;
      }
      const auto x = LoadOne<double>(input.dtype, arguments.inputs[TreeEnsemble::kInput],
                                     row * input.strides()[0] + node.feature * input.strides()[1]);
      return (std::isnan(x) ? node.nan_goes_left : x <= node.value) ? node.left : node.right;
    };
    for (int64_t row = 0; row < output.shape[0]; ++row) {
      std::fill_n(totals, targets, tally.start());
      for (int64_t tree = 0; tree < trees; ++tree) {
        for (int64_t index = tree; index >= 0;) {
          index = visit(row, index);
        }
      }
      for (int64_t target = 0; target < targets; ++target) {
        StoreOne(input.dtype, arguments.outputs[0],
                 row * output.strides[0] + target * output.strides[1],
                 tally.Result(totals[target]));
      }
    }
  };
  return {run, ByteSize(output.shape[1], DataType::kFloat64)};
}

void TreesType(Inference& inference) {
  RequireType(inference, TreeEnsemble::kInput, TypeClass::kReal);
  RequireExactType(inference, TreeEnsemble::kNodes, DataType::kFloat64);
  [[maybe_unused]] const VoteTally checked(inference.attributes);
  inference.output().dtype = inference.dtype(TreeEnsemble::kInput);
}

void TreesShape(Inference& inference) {
  RequireRank(inference, TreeEnsemble::kInput, 2, "[rows, features]");
  RequireRank(inference, TreeEnsemble::kNodes, 1, "a flattened table");
  const Dim& numbers = inference.shape(TreeEnsemble::kNodes)[0];
  const int64_t trees = inference.attributes.GetInt("trees");
  const int64_t targets = inference.attributes.GetInt("targets");
  if (trees < 0 || targets < 0 ||
      IsKnownToExceed(CheckedMultiply(trees, TreeEnsemble::kColumnCount), numbers))
    Fail("{} trees and {} targets do not fit nodes of shape {}", trees, targets,
         ToString(Dims{numbers}));
  inference.output().shape = Dims{inference.shape(TreeEnsemble::kInput)[0], targets};
}

}  // namespace

Layout TreeTableOf(const Layout& nodes) {
  constexpr int64_t kColumns = TreeEnsemble::kColumnCount;
  return {{nodes.shape[0] / kColumns, kColumns}, {nodes.strides[0] * kColumns, nodes.strides[0]}};
}

TreeNode TreeNode::Read(const double* table, const Layout& layout, int64_t index) {
  const auto at = [&](TreeEnsemble::Column column) {
    return table[index * layout.strides[0] + static_cast<int64_t>(column) * layout.strides[1]];
  };
  const auto link = [&](TreeEnsemble::Column column) {
    const double to = at(column);
    const bool is_later =
        to >= static_cast<double>(index + 1) && to < static_cast<double>(layout.shape[0]);
    if (!is_later && to != TreeEnsemble::kNowhere)
      Fail("node {} links to {}, which is no later node", index, to);
    return static_cast<int64_t>(to);
  };
  if (!(std::abs(at(TreeEnsemble::kFeature)) < INT32_MAX))
    Fail("node {} names the feature {}", index, at(TreeEnsemble::kFeature));
  return {static_cast<int64_t>(at(TreeEnsemble::kFeature)), at(TreeEnsemble::kValue),
          link(TreeEnsemble::kLeft), link(TreeEnsemble::kRight),
          at(TreeEnsemble::kNanGoesLeft) != 0};
}

void CheckTreeIndices(int64_t feature, int64_t features, int64_t target, int64_t targets) {
  if (feature >= features)
    Fail("the trees read feature {}, but the input has {}", feature, features);
  if (target >= targets) Fail("the trees vote for target {}, but there are {}", target, targets);
}

VoteTally::VoteTally(const Attributes& attributes)
    : kind_(static_cast<Kind>(ChoiceOf(attributes, "aggregate", {"sum", "min", "max"}))) {}

void DefineTrees(Definitions& definitions) {
  definitions.push_back({
      .name = TreeEnsemble::kName,
      .summary = "The votes of decision trees for each row of the input, combined by target.",
      .inputs = TreeEnsemble::Inputs(),
      .attributes = {{"trees", 0}, {"targets", 1}, {"aggregate", "sum"}},
      .type_rule = TreesType,
      .shape_rule = TreesShape,
      .reference = PrepareTrees,
      .is_internal = true,
  });
}

}  // namespace infini::ops
