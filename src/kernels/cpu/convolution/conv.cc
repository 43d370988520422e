// Channels-last convolution as a GEMM: output pixels are its rows, and each window is read in
// place.
#include <algorithm>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/convolution/padded_input.h"
#include "kernels/cpu/gemm/weight_packer.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

using enum schema::Conv::Input;

bool ConvGainsFromRounding(const GemmTile& tile, const Signature& signature) {
  const std::optional<Sizes> weight =
      ToSizes(signature.inputs[kWeight].value().shape.value_or(ops::Dims{}));
  return signature.outputs[0].shape && weight && weight->size() > 2 &&
         IsWorthRounding(tile, Layout::Dense(*weight).strides[0],
                         (*weight)[0] / signature.attributes.GetInt("groups"));
}

Support SupportsConv(const GemmTile* rounding, const Signature& signature) {
  if (rounding != nullptr && !ConvGainsFromRounding(*rounding, signature))
    return Support::Decline("is faster in float32 at these sizes");
  const int64_t groups = signature.attributes.GetInt("groups");
  const auto pack = [groups, rounding](const ops::Tensor& weight) {
    const WeightPacker packer(Layout::Of(weight), groups, rounding);
    rt::Buffer packed(FloatBytes(packer.floats()));
    packer.Pack(static_cast<const float*>(weight.data()), AsFloats(packed));
    return packed;
  };
  Support support{
      .inputs = {Access::kAnyStrides, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast}};
  // Only then has the shape rule vouched for the weight's rank and groups.
  if (signature.outputs[0].shape) {
    support.packings = {{kWeight, PanelFormat(Format("conv.{}_groups", groups), rounding), pack}};
  }
  return support;
}

PreparedKernel PrepareConv(const GemmTile* rounding, const Problem& problem) {
  const Layout& input = problem.input(kInput).layout;
  const ops::Operand& weight = problem.input(kWeight);
  const int64_t groups = problem.attributes.GetInt("groups");
  const int64_t group_inputs = weight.shape()[1];
  const int64_t group_outputs = weight.shape()[0] / groups;
  const ops::Window window(problem, ops::SpatialAxes(weight.layout).shape);
  const WeightPacker packer(weight.layout, groups, rounding);

  std::optional<PaddedInput> padded;
  if (!CanReadInPlace(input, window))
    padded.emplace(problem.input(kInput), window, problem.threads);
  const Layout& source = padded ? padded->layout() : input;
  const auto per_group = [&](int64_t step) { return Layout{{groups}, {step}}; };
  const Gemm gemm(
      {.rows = WindowStarts(source, window),
       .segments = WindowSegments(source, window, group_inputs),
       .columns = group_outputs,
       .output_pitch = problem.output().layout.PixelPitch(),
       .residual_pitch =
           problem.has_input(kResidual) ? problem.input(kResidual).layout.PixelPitch() : 0,
       .batch = {.a = per_group(group_inputs),
                 .b = per_group(packer.group_floats()),
                 .output = per_group(group_outputs),
                 .residual = per_group(group_outputs),
                 .bias_step = group_outputs,
                 .shares_rows = true},
       .rounding = rounding},
      Activation(problem.attributes), problem.threads);

  // The workspace holds the weights if they arrive unpacked, then the padded input, then the GEMM's
  // own.
  const int64_t weight_floats = weight.packed ? 0 : RoundUp(packer.floats(), kFloatsPerLine);
  const int64_t input_floats = padded ? RoundUp(source.count(), kFloatsPerLine) : 0;
  const auto run = [=, is_packed = weight.packed](const Arguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    const auto* pixels = arguments.input<float>(kInput);
    if (!is_packed) packer.Pack(arguments.input<float>(kWeight), workspace);
    if (padded) padded->Fill(pixels, workspace + weight_floats);
    gemm.Run({.a = padded ? workspace + weight_floats : pixels,
              .b = is_packed ? arguments.input<float>(kWeight) : workspace,
              .bias = arguments.input<float>(kBias),
              .residual = arguments.input<float>(kResidual),
              .output = arguments.output<float>(),
              .workspace = workspace + weight_floats + input_floats});
  };
  return {run, FloatBytes(weight_floats + input_floats + gemm.workspace_floats())};
}

}  // namespace

void AddConv(KernelList& list) {
  KernelList::ForEachPrecision("gemm", {SupportsConv, PrepareConv},
                               [&](auto family, const auto& supports, const auto& prepare) {
                                 list.AddWidening(schema::Conv::kName, family, supports, prepare);
                               });
}

}  // namespace infini::cpu
