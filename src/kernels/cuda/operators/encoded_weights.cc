// matmul and get_rows on encoded weights. Many rows meet a float32 copy, in the workspace.
#include "kernels/cuda/device/encoded_weights.h"
#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/matmul.h"
#include "kernels/cuda/operators/batched_product.h"

namespace infini::cuda {
namespace {

using ops::WeightInputs;
using schema::GetRows;
using schema::MatMul;

// Without its pointers.
StoredWeight StoredFormOf(const Problem& problem, WeightInputs inputs) {
  const ops::EncodedWeight weight(problem, inputs);
  const auto source = [&](size_t input) {
    return Source{nullptr,
                  problem.has_input(input) ? problem.input(input).dtype : DataType::kFloat32};
  };
  return {.values = source(inputs.values),
          .scales = source(inputs.scales),
          .zeros = source(inputs.zeros),
          .bits = weight.has_blocks() ? weight.encoding->bits() : 0,
          .rows = weight.rows,
          .depth = weight.k,
          .pitch = problem.input(inputs.values).shape()[1],
          .blocks = weight.has_blocks() ? problem.input(inputs.scales).shape()[1] : 0,
          .block_size = Divisor(weight.block_size)};
}

StoredWeight WithData(StoredWeight weight, const Arguments& arguments, WeightInputs inputs) {
  weight.values.data = arguments.inputs[inputs.values];
  weight.scales.data = arguments.inputs[inputs.scales];
  weight.zeros.data = arguments.inputs[inputs.zeros];
  return weight;
}

PreparedKernel PrepareFewRows(const Problem& problem, const ops::MatMulLayouts& layouts) {
  EncodedGemvCall prepared{};
  prepared.weight = StoredFormOf(problem, MatMul::kWeightInputs);
  prepared.rows = static_cast<int>(layouts.output.count() / prepared.weight.rows);
  prepared.activation = ActivationOf(problem);
  const size_t last = layouts.output.rank() - 1;
  for (int row = 0; row < prepared.rows; ++row) {
    prepared.a_offsets[row] = layouts.a.WithoutAxis(last).OffsetOf(row);
    prepared.residual_offsets[row] = layouts.residual.WithoutAxis(last).OffsetOf(row);
  }
  const auto run = [prepared](const Arguments& arguments) {
    EncodedGemvCall call = prepared;
    call.weight = WithData(call.weight, arguments, MatMul::kWeightInputs);
    call.a = arguments.input<float>(MatMul::kA);
    call.bias = arguments.input<float>(MatMul::kBias);
    call.residual = arguments.input<float>(MatMul::kResidual);
    call.output = arguments.output<float>();
    LaunchEncodedGemv(call, arguments.stream);
  };
  return {.run = run, .name = "few_rows.cuda"};
}

PreparedKernel PrepareEncodedMatMul(const Problem& problem) {
  const StoredWeight stored = StoredFormOf(problem, MatMul::kWeightInputs);
  const bool has_residual = problem.has_input(MatMul::kResidual);
  const ops::MatMulLayouts layouts(problem);
  if (layouts.output.count() / stored.rows <= kMaxGemvRows) return PrepareFewRows(problem, layouts);

  const BatchedProduct product(
      {.input_type = DataType::kFloat32,
       .output_type = DataType::kFloat32,
       .a = layouts.a,
       .b = layouts.b,
       .output = layouts.output,
       .addend = has_residual ? std::optional(layouts.residual) : std::nullopt,
       .has_bias = problem.has_input(MatMul::kBias),
       .activation = ActivationOf(problem)},
      problem.allows_tf32);
  const bool is_wide = stored.values.type == DataType::kFloat32;
  Scratch scratch;
  if (!is_wide)
    scratch.Reserve(
        ops::ByteSize(Layout::Dense({stored.rows, stored.depth}).count(), DataType::kFloat32));
  const size_t product_offset = scratch.Reserve(product.workspace_bytes());
  const auto run = [=](const Arguments& arguments) {
    auto* wide = static_cast<float*>(arguments.workspace);
    if (!is_wide) {
      LaunchWidening(
          {WithData(stored, arguments, MatMul::kWeightInputs), {}, stored.rows, wide, nullptr},
          arguments.stream);
    }
    product.Run({.a = arguments.inputs[MatMul::kA],
                 .b = is_wide ? arguments.inputs[MatMul::kB] : wide,
                 .addend = arguments.inputs[MatMul::kResidual],
                 .bias = arguments.inputs[MatMul::kBias],
                 .output = arguments.outputs[0]},
                At(arguments.workspace, product_offset), arguments.stream);
  };
  return {.run = run, .workspace_bytes = scratch.bytes(), .name = product.kernel_name()};
}

PreparedKernel PrepareGetRows(const Problem& problem) {
  const StoredWeight stored = StoredFormOf(problem, GetRows::kWeightInputs);
  const std::optional<Operand>& indices = problem.inputs[GetRows::kIndices];
  const auto run = [stored, index_type = indices ? indices->dtype : DataType::kInt64,
                    count = indices ? indices->layout.count()
                                    : stored.rows](const Arguments& arguments) {
    LaunchWidening({WithData(stored, arguments, GetRows::kWeightInputs),
                    {arguments.inputs[GetRows::kIndices], index_type},
                    count,
                    arguments.output<float>(),
                    arguments.finding},
                   arguments.stream);
  };
  return {run, 0, [](const ops::Finding& found) { ops::RefuseIndex(found.value, found.limit); }};
}

Support SupportsGetRows(const Signature& /*signature*/) {
  return {std::vector(GetRows::kIndices + 1, Access::kDense), {Access::kDense}};
}

Support SupportsEncodedMatMul(const Signature& signature) {
  if (signature.attributes.GetInt("k") == 0) return Support::Decline("needs a weight with values");
  Support support{std::vector(MatMul::kZeros + 1, Access::kDense), {Access::kDense}};
  support.inputs[MatMul::kA] = support.inputs[MatMul::kResidual] = Access::kUnitLastStride;
  return support;
}

}  // namespace

void AddEncodedWeights(const KernelList& list) {
  const std::vector<std::string> encodings = {"float32", "float16", "bfloat16",
                                              "uint8",   "uint4",   "uint2"};
  list.Add(GetRows::kName, "widening", Types::kTuned, PrepareGetRows, SupportsGetRows, encodings);
  list.Add(MatMul::kName, "encoded", Types::kTuned, PrepareEncodedMatMul, SupportsEncodedMatMul,
           encodings);
}

}  // namespace infini::cuda
