// The product of each token with the weights that it chooses, as in a mixture of experts.
#include "ops/matmul/grouped_matmul.h"

#include "ops/builtin.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void GroupedType(Inference& inference) {
  RequireType(inference, GroupedProduct::kInput, TypeClass::kFloat);
  RequireType(inference, GroupedProduct::kGroups, TypeClass::kInteger);
  const DataType dtype = inference.output().dtype = inference.dtype(GroupedProduct::kInput);
  if (dtype != DataType::kFloat32 || !IsHalf(inference.dtype(GroupedProduct::kWeights))) {
    RequireSameType(inference, GroupedProduct::kInput, GroupedProduct::kWeights);
  }
  if (inference.has_input(GroupedProduct::kBias)) {
    RequireSameType(inference, GroupedProduct::kInput, GroupedProduct::kBias);
  }
}

void GroupedShape(Inference& inference) {
  RequireRank(inference, GroupedProduct::kInput, 2, "[tokens, depth]");
  RequireRank(inference, GroupedProduct::kWeights, 3, "[groups, depth, columns]");
  RequireRank(inference, GroupedProduct::kGroups, 2, "[tokens, choices]");
  const Dims& input = inference.shape(GroupedProduct::kInput);
  const Dims& weights = inference.shape(GroupedProduct::kWeights);
  const Dim& choices = inference.shape(GroupedProduct::kGroups)[1];
  RequireShapeBeside(inference, GroupedProduct::kWeights, {weights[0], input[1], weights[2]});
  RequireShapeBeside(inference, GroupedProduct::kGroups, {input[0], choices});
  RequireShapeBeside(inference, GroupedProduct::kBias, {weights[0], weights[2]});
  inference.output().shape = Dims{input[0], choices, weights[2]};
}

PreparedKernel PrepareGrouped(const Problem& problem) {
  const auto strides_of = [&](size_t input) {
    return problem.has_input(input) ? problem.input(input).strides() : Sizes{};
  };
  return {[product = GroupedProduct(problem), input = strides_of(GroupedProduct::kInput),
           weights = strides_of(GroupedProduct::kWeights), bias = strides_of(GroupedProduct::kBias),
           weight_type = problem.input(GroupedProduct::kWeights).dtype, output = problem.output(),
           threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t row, int64_t column) {
      const int64_t group = product.GroupOf(arguments, row);
      const StridedVector token{arguments.inputs[GroupedProduct::kInput],
                                row / product.choices * input[0], input[1]};
      const StridedVector weight{arguments.inputs[GroupedProduct::kWeights],
                                 group * weights[0] + column * weights[2], weights[1]};
      const auto sum = Dot<double>(output.dtype, token, weight_type, weight, product.depth);
      if (bias.empty()) return sum;
      return sum + LoadOne<double>(output.dtype, arguments.inputs[GroupedProduct::kBias],
                                   group * bias[0] + column * bias[1]);
    };
    ParallelRanges(threads, output.layout.count(), product.depth + 1,
                   [&](int64_t index, int64_t end, int) {
                     for (; index < end; ++index) {
                       StoreOne(output.dtype, arguments.outputs[0], output.layout.OffsetOf(index),
                                compute(index / product.columns, index % product.columns));
                     }
                   });
  }};
}

}  // namespace

GroupedProduct::GroupedProduct(const Problem& problem)
    : choices(problem.input(kGroups).shape()[1]),
      rows(problem.input(kGroups).layout.count()),
      groups(problem.input(kWeights).shape()[0]),
      depth(problem.input(kWeights).shape()[1]),
      columns(problem.input(kWeights).shape()[2]),
      indices_(problem.input(kGroups)) {}

int64_t GroupedProduct::GroupOf(const Arguments& arguments, int64_t row) const {
  const auto group =
      LoadOne<int64_t>(indices_.dtype, arguments.inputs[kGroups], indices_.layout.OffsetOf(row));
  if (group < 0 || group >= groups) RefuseOutOfRange("group_indices", group, groups - 1);
  return group;
}

void DefineGroupedMatMul(Definitions& definitions) {
  definitions.push_back({
      .name = "grouped_matmul",
      .summary = "out[t, c] = input[t] @ weights[g] + bias[g], where g is group_indices[t, c]. "
                 "Beside float32, the weights may have a 16-bit float.",
      .inputs = {{"input"}, {"weights"}, {"group_indices"}, Optional("bias")},
      .type_rule = GroupedType,
      .shape_rule = GroupedShape,
      .reference = PrepareGrouped,
      .is_internal = true,
      .operations_per_result =
          [](const Problem& problem) {
            return 2 * static_cast<double>(GroupedProduct(problem).depth);
          },
  });
}

}  // namespace infini::ops
