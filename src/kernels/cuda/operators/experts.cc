// grouped_matmul, sort_by_expert, and the bare sums of an int8 matmul.
#include "kernels/cuda/device/experts.h"

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/matmul.h"
#include "infini/ops/schemas/serving.h"
#include "kernels/cuda/operators/stored_weights.h"
#include "kernels/cuda/operators/strided_operands.h"

namespace infini::cuda {
namespace {

using Grouped = schema::GroupedMatMul;

PreparedKernel PrepareGrouped(const Problem& problem) {
  const ops::Encoding* encoding = ops::EncodingOf(problem.attributes);
  const int64_t groups = encoding != nullptr ? problem.attributes.GetInt("groups")
                                             : problem.input(Grouped::kWeights).shape()[0];
  std::optional<WeightOperand> stored;
  if (encoding != nullptr && !encoding->is_microscaled)
    stored.emplace(problem, Grouped::kWeightInputs);
  const auto run = [groups, stored, operands = StridedOperands(problem),
                    shape = problem.output().shape(),
                    depth = problem.input(Grouped::kInput).shape()[1]](const Arguments& arguments) {
    LaunchGroupedProduct(
        {shape[0], shape[1], groups, depth, shape[2], operands.In(arguments, Grouped::kInput),
         operands.In(arguments, Grouped::kWeights), operands.In(arguments, Grouped::kScales),
         operands.In(arguments, Grouped::kGroups), operands.In(arguments, Grouped::kBias),
         operands.Out(arguments), arguments.finding,
         stored ? stored->In(arguments) : StoredWeight{}},
        arguments.stream);
  };
  return {run, 0, [](const ops::Finding& found) {
            ops::RefuseOutOfRange("group_indices", found.value, found.limit);
          }};
}

Support SupportsStoredGroups(const Signature& signature) {
  Support support{.inputs = std::vector(Grouped::kZeros + 1, Access::kAnyStrides),
                  .packings = PackingsOf(signature, Grouped::kWeightInputs)};
  for (const size_t input : {Grouped::kWeights, Grouped::kScales, Grouped::kZeros}) {
    support.inputs[input] = Access::kDense;
  }
  return support;
}

PreparedKernel PrepareExpertSort(const Problem& problem) {
  ExpertSortCall prepared{};
  prepared.count = problem.input(0).shape()[0];
  prepared.experts = problem.attributes.GetInt("experts");
  prepared.block_size = problem.attributes.GetInt("block_size");
  prepared.length = problem.output(0).shape()[0];
  prepared.blocks = problem.output(1).shape()[0];
  return {[prepared, operands = StridedOperands(problem)](const Arguments& arguments) {
    ExpertSortCall call = prepared;
    call.input = operands.In(arguments, 0);
    call.positions = operands.Out(arguments, 0);
    call.block_experts = operands.Out(arguments, 1);
    call.used = operands.Out(arguments, 2);
    LaunchExpertSort(call, arguments.stream);
  }};
}

Support SupportsInt8Sums(const Signature& signature) {
  const auto is_int8_matrix = [](const std::optional<ops::TensorInfo>& input) {
    return input && input->dtype == DataType::kInt8 && input->shape && input->shape->size() == 2;
  };
  const bool is_bare = std::none_of(signature.inputs.begin() + 2, signature.inputs.end(),
                                    [](const auto& input) { return input.has_value(); });
  if (is_bare && is_int8_matrix(signature.inputs[0]) && is_int8_matrix(signature.inputs[1]) &&
      signature.outputs[0].dtype == DataType::kInt32) {
    return {};
  }
  return Support::Decline("gives only the bare sums of two int8 matrices");
}

PreparedKernel PrepareInt8Sums(const Problem& problem) {
  return {[operands = StridedOperands(problem), shape = problem.output().shape(),
           depth = problem.input(0).shape()[1]](const Arguments& arguments) {
    LaunchInt8Product({shape[0], shape[1], depth, operands.In(arguments, 0),
                       operands.In(arguments, 1), operands.Out(arguments)},
                      arguments.stream);
  }};
}

}  // namespace

void AddExperts(const KernelList& list) {
  list.Add(Grouped::kName, "grouped", Types::kTuned, PrepareGrouped);
  list.Add(Grouped::kName, "grouped", Types::kAll, PrepareGrouped, nullptr, {"mxfp4"});
  list.Add(Grouped::kName, "grouped", Types::kTuned, PrepareGrouped, SupportsStoredGroups,
           StoredEncodings());
  list.Add(schema::SortByExpert::kName, "sort", Types::kComputed, PrepareExpertSort);
  list.Add(schema::MatMul::kName, "int8", Types::kComputed, PrepareInt8Sums, SupportsInt8Sums,
           {"int8"});
}

}  // namespace infini::cuda
