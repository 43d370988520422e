// narrow_matmul and narrow_gather. Many rows meet a float32 copy of the weight, in the workspace.
#include "ops/matmul/narrow.h"

#include "infini/ops/bad_data.h"
#include "kernels/cuda/device/narrow.h"
#include "kernels/cuda/operators/batched_product.h"
#include "ops/matmul/matmul.h"

namespace infini::cuda {
namespace {

using ops::NarrowWeight;

// Without its pointers.
StoredWeight StoredFormOf(const Problem& problem) {
  const NarrowWeight weight(problem);
  const auto source = [&](size_t input) {
    return Source{nullptr,
                  problem.has_input(input) ? problem.input(input).dtype : DataType::kFloat32};
  };
  return {.values = source(NarrowWeight::kWeight),
          .scales = source(NarrowWeight::kScales),
          .zeros = source(NarrowWeight::kZeros),
          .bits = static_cast<int>(weight.bits),
          .rows = weight.rows,
          .depth = weight.depth,
          .pitch = problem.input(NarrowWeight::kWeight).shape()[1],
          .blocks = weight.has_codes() ? problem.input(NarrowWeight::kScales).shape()[1] : 0,
          .block_size = Divisor(weight.block_size)};
}

StoredWeight WithData(StoredWeight weight, const Arguments& arguments) {
  weight.values.data = arguments.inputs[NarrowWeight::kWeight];
  weight.scales.data = arguments.inputs[NarrowWeight::kScales];
  weight.zeros.data = arguments.inputs[NarrowWeight::kZeros];
  return weight;
}

PreparedKernel PrepareFewRows(const Problem& problem, const ops::MatMulLayouts& layouts) {
  NarrowProductCall prepared{};
  prepared.weight = StoredFormOf(problem);
  prepared.rows = static_cast<int>(layouts.output.count() / prepared.weight.rows);
  prepared.activation = ActivationOf(problem);
  const size_t last = layouts.output.rank() - 1;
  for (int row = 0; row < prepared.rows; ++row) {
    prepared.a_offsets[row] = layouts.a.WithoutAxis(last).OffsetOf(row);
    prepared.residual_offsets[row] = layouts.residual.WithoutAxis(last).OffsetOf(row);
  }
  const auto run = [prepared](const Arguments& arguments) {
    NarrowProductCall call = prepared;
    call.weight = WithData(call.weight, arguments);
    call.a = arguments.input<float>(0);
    call.bias = arguments.input<float>(NarrowWeight::kBias);
    call.residual = arguments.input<float>(NarrowWeight::kResidual);
    call.output = arguments.output<float>();
    LaunchNarrowProduct(call, arguments.stream);
  };
  return {.run = run, .name = "few_rows.cuda"};
}

PreparedKernel PrepareNarrowProduct(const Problem& problem) {
  const StoredWeight stored = StoredFormOf(problem);
  const bool has_residual = problem.has_input(NarrowWeight::kResidual);
  const ops::MatMulLayouts layouts(
      problem.input(0).layout, {{stored.depth, stored.rows}, {1, stored.depth}},
      has_residual ? problem.input(NarrowWeight::kResidual).layout : Layout{},
      problem.output().layout);
  if (layouts.output.count() / stored.rows <= kMaxNarrowRows)
    return PrepareFewRows(problem, layouts);

  const BatchedProduct product(
      {.input_type = DataType::kFloat32,
       .output_type = DataType::kFloat32,
       .a = layouts.a,
       .b = layouts.b,
       .output = layouts.output,
       .addend = has_residual ? std::optional(layouts.residual) : std::nullopt,
       .has_bias = problem.has_input(NarrowWeight::kBias),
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
      LaunchWidening({WithData(stored, arguments), {}, stored.rows, wide, nullptr},
                     arguments.stream);
    }
    product.Run({.a = arguments.inputs[0],
                 .b = is_wide ? arguments.inputs[NarrowWeight::kWeight] : wide,
                 .addend = arguments.inputs[NarrowWeight::kResidual],
                 .bias = arguments.inputs[NarrowWeight::kBias],
                 .output = arguments.outputs[0]},
                At(arguments.workspace, product_offset), arguments.stream);
  };
  return {.run = run, .workspace_bytes = scratch.bytes(), .name = product.kernel_name()};
}

PreparedKernel PrepareNarrowGather(const Problem& problem) {
  const auto run = [stored = StoredFormOf(problem),
                    indices = problem.input(0)](const Arguments& arguments) {
    LaunchWidening({WithData(stored, arguments),
                    {arguments.inputs[0], indices.dtype},
                    indices.layout.count(),
                    arguments.output<float>(),
                    arguments.finding},
                   arguments.stream);
  };
  return {run, 0, [](const ops::Finding& found) { ops::RefuseIndex(found.value, found.limit); }};
}

Support SupportsNarrowGather(const Signature& /*signature*/) {
  return {std::vector(NarrowWeight::kZeros + 1, Access::kDense), {Access::kDense}};
}

Support SupportsNarrowProduct(const Signature& /*signature*/) {
  Support support{std::vector(NarrowWeight::kResidual + 1, Access::kDense), {Access::kDense}};
  support.inputs[0] = support.inputs[NarrowWeight::kResidual] = Access::kUnitLastStride;
  return support;
}

}  // namespace

void AddNarrowWeights(const KernelList& list) {
  list.Add("narrow_gather", "widening", Types::kTuned, PrepareNarrowGather, SupportsNarrowGather);
  list.Add("narrow_matmul", "narrow", Types::kTuned, PrepareNarrowProduct, SupportsNarrowProduct);
}

}  // namespace infini::cuda
