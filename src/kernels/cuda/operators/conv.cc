// Channels-last convolution: a product for 1x1 filters, the direct kernel for depthwise ones, and
// the vendor's library for the rest.
#include <algorithm>

#include "infini/ops/evaluate.h"
#include "infini/ops/substitute.h"
#include "kernels/cuda/operators/batched_product.h"
#include "kernels/cuda/operators/library_conv.h"
#include "kernels/cuda/operators/windows.h"

namespace infini::cuda {
namespace {

using enum schema::Conv::Input;

// [taps..., channels], so that the direct kernel loads a pack of channels at once.
rt::Buffer PackByTaps(const ops::Tensor& weight) {
  const Layout layout = Layout::Of(weight);
  const Layout by_taps = Joined(ops::SpatialAxes(layout), layout.Axes(0, 1));
  return ops::Array::CopyOf(
             {const_cast<void*>(weight.data()), by_taps.shape, weight.dtype(), {}, by_taps.strides})
      .storage;
}

Support SupportsConv(const Signature& signature) {
  const std::optional<ops::Dims>& weight = signature.inputs[kWeight].value().shape;
  if (!weight || weight->size() > 2 + kWindowAxes) {
    return Support::Decline(StrCat("needs a weight of at most ", kWindowAxes, " spatial axes"));
  }
  Support support{
      {Access::kChannelsLast, Access::kChannelsLast, Access::kDense, Access::kChannelsLast},
      {Access::kChannelsLast}};
  if ((*weight)[0] == signature.attributes.GetInt("groups") && (*weight)[1] == 1) {
    support.packings = {{kWeight, "cuda.by_taps", PackByTaps}};
  }
  return support;
}

// A channels-last layout, as [pixels, channels].
Layout AsPixels(const Layout& layout) {
  return {{layout.WithoutAxis(1).count(), layout.shape[1]}, {layout.PixelPitch(), 1}};
}

bool IsPointwise(const ops::WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
}

PreparedKernel PreparePointwise(const Problem& problem) {
  const DataType dtype = problem.output().dtype;
  BatchedProduct::Form form{.input_type = dtype,
                            .output_type = dtype,
                            .a = AsPixels(problem.input(kInput).layout),
                            .b = AsPixels(problem.input(kWeight).layout).Permuted({1, 0}),
                            .output = AsPixels(problem.output().layout),
                            .has_bias = problem.has_input(kBias),
                            .activation = ActivationOf(problem)};
  if (problem.has_input(kResidual)) form.addend = AsPixels(problem.input(kResidual).layout);
  return PrepareProduct(form, problem.allows_tf32);
}

PreparedKernel PrepareDirect(const Problem& problem, const ops::Window& window) {
  const Operand& weight = problem.input(kWeight);
  DirectConvCall prepared{};
  prepared.windows = WindowsOf(problem, window);
  prepared.group_inputs = weight.shape()[1];
  prepared.group_outputs = weight.shape()[0] / problem.attributes.GetInt("groups");
  prepared.tap_step = weight.packed ? weight.shape()[0] : weight.layout.PixelPitch();
  prepared.filter_step = weight.packed ? 1 : window.tap_count() * prepared.tap_step;
  if (problem.has_input(kResidual)) {
    prepared.residual_pitch = problem.input(kResidual).layout.PixelPitch();
  }
  prepared.activation = ActivationOf(problem);
  const auto run = [prepared, dtype = weight.dtype](const Arguments& arguments) {
    DirectConvCall call = prepared;
    call.output = {arguments.outputs[0], dtype};
    call.input = {arguments.inputs[kInput], dtype};
    call.weight = {arguments.inputs[kWeight], dtype};
    call.bias = {arguments.inputs[kBias], dtype};
    call.residual = {arguments.inputs[kResidual], dtype};
    LaunchDirectConv(call, arguments.stream);
  };
  return {.run = run, .name = "direct.cuda"};
}

PreparedKernel PrepareConv(const Problem& problem) {
  const Operand& weight = problem.input(kWeight);
  const ops::Window window(problem, ops::SpatialAxes(weight.layout).shape);
  const int64_t groups = problem.attributes.GetInt("groups");
  const bool is_depthwise = weight.shape()[0] == groups && weight.shape()[1] == 1;
  PreparedKernel direct = PrepareDirect(problem, window);
  if (is_depthwise || problem.input(kInput).layout.count() == 0) return direct;
  if (groups == 1 && std::ranges::all_of(window.axes(), IsPointwise))
    return PreparePointwise(problem);

  const std::optional<LibraryConvCall> library = PrepareLibraryConv(problem, window);
  if (!library) return direct;
  const auto run = [try_library = library->method.run, direct](const Arguments& arguments) {
    if (try_library(arguments)) return;
    ops::NoteSubstitute(direct.name);
    direct.run(arguments);
  };
  return {
      .run = run, .workspace_bytes = library->method.workspace_bytes, .name = library->kernel_name};
}

}  // namespace

void AddConv(const KernelList& list) {
  list.Add(schema::Conv::kName, "conv", Types::kTuned, PrepareConv, SupportsConv);
}

}  // namespace infini::cuda
