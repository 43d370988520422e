// The product of each token with the weights that it chooses, as in a mixture of experts.
#include "ops/matmul/grouped_matmul.h"

#include <numeric>

#include "ops/builtin.h"
#include "ops/host/dot.h"
#include "ops/host/parallel.h"
#include "ops/quantization/encoded_weight.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

void GroupedType(Inference& inference) {
  RequireType(inference, GroupedProduct::kInput, TypeClass::kFloat);
  RequireType(inference, GroupedProduct::kGroups, TypeClass::kInteger);
  const DataType dtype = inference.output().dtype = inference.dtype(GroupedProduct::kInput);
  if (EncodingOf(inference.attributes) != nullptr) {
    RequireExactType(inference, GroupedProduct::kInput, DataType::kFloat32);
    CheckWeightTypes(inference, GroupedProduct::kWeightInputs);
  } else if (inference.has_input(GroupedProduct::kScales) ||
             inference.has_input(GroupedProduct::kZeros)) {
    Fail("scales and zeros need an encoding");
  } else if (dtype != DataType::kFloat32 || !IsHalf(inference.dtype(GroupedProduct::kWeights))) {
    RequireSameType(inference, GroupedProduct::kInput, GroupedProduct::kWeights);
  }
  if (inference.has_input(GroupedProduct::kBias)) {
    RequireSameType(inference, GroupedProduct::kInput, GroupedProduct::kBias);
  }
}

// As [groups, depth, columns].
Dims ShapeOfGroups(const Inference& inference) {
  if (EncodingOf(inference.attributes) == nullptr) {
    RequireRank(inference, GroupedProduct::kWeights, 3, "[groups, depth, columns]");
    return inference.shape(GroupedProduct::kWeights);
  }
  const Dims weight = WeightShape(inference, GroupedProduct::kWeightInputs);
  const int64_t groups = inference.attributes.GetInt("groups");
  if (groups < 1 || (weight[0].is_number() && weight[0].number() % groups != 0))
    Fail("the weight is {}, which is not {} equal groups of rows", ToString(weight), groups);
  return {groups, weight[1], weight[0].is_number() ? weight[0].number() / groups : Dim::Unknown()};
}

void GroupedShape(Inference& inference) {
  RequireRank(inference, GroupedProduct::kInput, 2, "[tokens, depth]");
  RequireRank(inference, GroupedProduct::kGroups, 2, "[tokens, choices]");
  const Dims& input = inference.shape(GroupedProduct::kInput);
  const Dims weights = ShapeOfGroups(inference);
  if (weights[1].Differs(input[1]))
    Fail("input is {}, which weights of {} do not fit", ToString(input), ToString(weights));
  const Dim& choices = inference.shape(GroupedProduct::kGroups)[1];
  RequireShapeBeside(inference, GroupedProduct::kGroups, {input[0], choices});
  RequireShapeBeside(inference, GroupedProduct::kBias, {weights[0], weights[2]});
  inference.output().shape = Dims{input[0], choices, weights[2]};
}

// The product of a token with one column of a group.
using GroupDot =
    std::function<double(const Arguments&, StridedVector token, int64_t group, int64_t column)>;

GroupDot PlainGroupDot(const Problem& problem) {
  return [weights = problem.input(GroupedProduct::kWeights), dtype = problem.output().dtype](
             const Arguments& arguments, StridedVector token, int64_t group, int64_t column) {
    const Sizes& strides = weights.strides();
    const StridedVector weight{arguments.inputs[GroupedProduct::kWeights],
                               group * strides[0] + column * strides[2], strides[1]};
    return Dot<double>(dtype, token, weights.dtype, weight, weights.shape()[1]);
  };
}

GroupDot EncodedGroupDot(const Problem& problem) {
  return [reader = WeightReader(problem, GroupedProduct::kWeightInputs),
          columns = GroupedProduct(problem).columns](
             const Arguments& arguments, StridedVector token, int64_t group, int64_t column) {
    return reader.Dot(arguments, group * columns + column,
                      static_cast<const float*>(token.data) + token.offset, token.step);
  };
}

PreparedKernel PrepareGrouped(const Problem& problem) {
  const auto strides_of = [&](size_t input) {
    return problem.has_input(input) ? problem.input(input).strides() : Sizes{};
  };
  return {[product = GroupedProduct(problem), input = strides_of(GroupedProduct::kInput),
           bias = strides_of(GroupedProduct::kBias),
           dot = EncodingOf(problem.attributes) != nullptr ? EncodedGroupDot(problem)
                                                           : PlainGroupDot(problem),
           output = problem.output(), threads = problem.threads](const Arguments& arguments) {
    const auto compute = [&](int64_t row, int64_t column) {
      const int64_t group = product.GroupOf(arguments, row);
      const StridedVector token{arguments.inputs[GroupedProduct::kInput],
                                row / product.choices * input[0], input[1]};
      const double sum = dot(arguments, token, group, column);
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
      groups(EncodingOf(problem.attributes) != nullptr ? problem.attributes.GetInt("groups")
                                                       : problem.input(kWeights).shape()[0]),
      depth(problem.input(kInput).shape()[1]),
      columns(problem.output().shape()[2]),
      indices_(problem.input(kGroups)) {}

int64_t GroupedProduct::GroupOf(const Arguments& arguments, int64_t row) const {
  const auto group =
      LoadOne<int64_t>(indices_.dtype, arguments.inputs[kGroups], indices_.layout.OffsetOf(row));
  if (group < 0 || group >= groups) RefuseOutOfRange("group_indices", group, groups - 1);
  return group;
}

void GroupedProduct::SortRows(const Arguments& arguments, int64_t* sorted, int64_t* ends) const {
  std::fill_n(ends, groups + 1, 0);
  for (int64_t row = 0; row < rows; ++row) {
    ++ends[GroupOf(arguments, row) + 1];
  }
  std::partial_sum(ends, ends + groups, ends);
  for (int64_t row = 0; row < rows; ++row) {
    sorted[ends[GroupOf(arguments, row)]++] = row;
  }
}

void DefineGroupedMatMul(Definitions& definitions) {
  definitions.push_back({
      .name = GroupedProduct::kName,
      .summary = "out[t, c] = input[t] @ weights[g] + bias[g], where g is group_indices[t, c]. "
                 "Beside float32, the weights may have a 16-bit float.",
      .inputs = GroupedProduct::Inputs(),
      .attributes = WithEncoding({{"groups", 1}}),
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
