// Channels-last convolution: a product for 1x1 filters, the direct kernel for depthwise ones, and
// the vendor's library for the rest.
#include <algorithm>

#include "infini/ops/evaluate.h"
#include "infini/ops/substitute.h"
#include "kernels/cuda/operators/batched_product.h"
#include "kernels/cuda/operators/windows.h"

namespace infini::cuda {
namespace {

enum ConvInput : size_t { kImages, kFilters, kBias, kResidual };

// [taps..., channels], so that the direct kernel loads a pack of channels at once.
rt::Buffer PackByTaps(const ops::Tensor& weight) {
  const Layout layout = Layout::Of(weight);
  const Layout by_taps = Joined(ops::SpatialAxes(layout), layout.Axes(0, 1));
  return ops::Array::CopyOf(
             {const_cast<void*>(weight.data()), by_taps.shape, weight.dtype(), {}, by_taps.strides})
      .storage;
}

Support SupportsConv(const Signature& signature) {
  const std::optional<ops::Dims>& weight = signature.inputs[kFilters].value().shape;
  if (!weight || weight->size() > 2 + kWindowAxes) {
    return Support::Decline(Format("needs a weight of at most {} spatial axes", kWindowAxes));
  }
  Support support{
      {Access::kChannelsLast, Access::kChannelsLast, Access::kDense, Access::kChannelsLast},
      {Access::kChannelsLast}};
  if ((*weight)[0] == signature.attributes.GetInt("groups") && (*weight)[1] == 1) {
    support.packings = {{kFilters, "cuda.by_taps", PackByTaps}};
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
                            .a = AsPixels(problem.input(kImages).layout),
                            .b = AsPixels(problem.input(kFilters).layout).Permuted({1, 0}),
                            .output = AsPixels(problem.output().layout),
                            .has_bias = problem.has_input(kBias),
                            .activation = ActivationOf(problem)};
  if (problem.has_input(kResidual)) form.addend = AsPixels(problem.input(kResidual).layout);
  return PrepareProduct(form, problem.allows_tf32);
}

PreparedKernel PrepareDirect(const Problem& problem, const ops::Window& window) {
  const Operand& weight = problem.input(kFilters);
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
    call.input = {arguments.inputs[kImages], dtype};
    call.weight = {arguments.inputs[kFilters], dtype};
    call.bias = {arguments.inputs[kBias], dtype};
    call.residual = {arguments.inputs[kResidual], dtype};
    LaunchDirectConv(call, arguments.stream);
  };
  return {.run = run, .name = "direct.cuda"};
}

// Whether as much padding at the end as at the beginning would give the same windows.
bool CanPadEvenly(const ops::WindowAxis& axis) {
  const int64_t slack = axis.input + 2 * axis.pad_begin - (axis.kernel - 1) * axis.dilation - 1;
  return slack >= 0 && slack / axis.stride + 1 == axis.output;
}

// The library takes dense tensors and even padding, and has no epilogue. This makes up for that.
class LibraryConv {
 public:
  LibraryConv(const Problem& problem, const ops::Window& window) : dtype_(problem.output().dtype) {
    const Layout& input = problem.input(kImages).layout;
    const Layout& weight = problem.input(kFilters).layout;
    Convolution convolution{dtype_,
                            input.shape[0],
                            input.shape[1],
                            weight.shape[0],
                            problem.attributes.GetInt("groups"),
                            window.axes()};
    if (std::ranges::all_of(convolution.axes, CanPadEvenly)) {
      input_copy_ = Densifier(input, input_offset_);
    } else {
      PadInput(input, convolution.axes);
    }
    if (convolution.axes.size() == 1)
      convolution.axes.insert(convolution.axes.begin(), {1, 1, 1, 1, 1, 0, 0});
    weight_copy_ = Densifier(weight, weight_offset_);
    PrepareEpilogue(problem);
    call_ = PrepareLibraryConvolution(convolution, problem.allows_tf32);
    if (call_) library_offset_ = scratch_.Reserve(call_->workspace_bytes);
  }

  // Empty if the library has no method.
  std::string_view kernel_name() const { return call_ ? call_->kernel_name : ""; }
  size_t workspace_bytes() const { return scratch_.bytes(); }

  // Gives false if the library has no method for these pointers.
  bool Run(const Arguments& arguments) const {
    void* const workspace = arguments.workspace;
    ConvolutionData data{arguments.inputs[kImages], arguments.inputs[kFilters],
                         arguments.outputs[0]};
    if (padding_) {
      PadCall call = *padding_;
      call.input.data = data.input;
      call.output.data = At(workspace, input_offset_);
      LaunchPad(call, arguments.stream);
    }
    if (input_copy_) input_copy_->Run(data.input, At(workspace, input_offset_), arguments.stream);
    if (padding_ || input_copy_) data.input = At(workspace, input_offset_);
    if (weight_copy_) {
      weight_copy_->Run(data.weight, At(workspace, weight_offset_), arguments.stream);
      data.weight = At(workspace, weight_offset_);
    }
    if (output_offset_) data.output = At(workspace, *output_offset_);

    if (!call_.value().run(data, At(workspace, library_offset_), arguments.stream)) return false;
    if (epilogue_) {
      epilogue_->Run(arguments.outputs[0],
                     {data.output, arguments.inputs[kBias], arguments.inputs[kResidual]},
                     arguments.stream);
    }
    return true;
  }

 private:
  static bool HasGaps(const Layout& layout) { return layout.PixelPitch() != layout.shape[1]; }

  size_t Reserve(const Layout& layout) {
    return scratch_.Reserve(ops::ByteSize(layout.count(), dtype_));
  }

  std::optional<Copy> Densifier(const Layout& layout, size_t& offset) {
    if (!HasGaps(layout)) return std::nullopt;
    offset = Reserve(layout);
    return Copy(dtype_, layout, Layout::Dense(layout.shape, Access::kChannelsLast));
  }

  void PadInput(const Layout& input, std::vector<ops::WindowAxis>& axes) {
    Sizes shape = input.Axes(0, 2).shape;
    Sizes before = {0, 0};
    for (ops::WindowAxis& axis : axes) {
      axis.input += axis.pad_begin + axis.pad_end;
      shape.push_back(axis.input);
      before.push_back(axis.pad_begin);
      axis.pad_begin = axis.pad_end = 0;
    }
    const Layout padded = Layout::Dense(shape, Access::kChannelsLast);
    padding_ = PadCallOf(dtype_, PadMode::kConstant, input, before, padded);
    input_offset_ = Reserve(padded);
  }

  void PrepareEpilogue(const Problem& problem) {
    const Operand output{dtype_, AsPixels(problem.output().layout)};
    const Operand sums{dtype_, Layout::Dense(output.shape())};
    if (HasGaps(problem.output().layout)) output_offset_ = Reserve(sums.layout);
    const Activation activation = ActivationOf(problem);
    const bool has_residual = problem.has_input(kResidual);
    if (!output_offset_ && !problem.has_input(kBias) && !has_residual &&
        activation.function == Unary::kNone) {
      return;
    }
    const Operand bias{dtype_, Layout::Dense({output.shape()[1]})};
    const Operand residual{dtype_,
                           has_residual ? AsPixels(problem.input(kResidual).layout) : Layout{}};
    epilogue_.emplace(MapKind::kSumOfThree, output, std::vector{sums, bias, residual}, activation);
  }

  DataType dtype_;
  Scratch scratch_;
  std::optional<PadCall> padding_;
  std::optional<Copy> input_copy_;
  std::optional<Copy> weight_copy_;
  std::optional<LibraryCall<ConvolutionData>> call_;
  std::optional<Map> epilogue_;
  size_t input_offset_ = 0;
  size_t weight_offset_ = 0;
  std::optional<size_t> output_offset_;
  size_t library_offset_ = 0;
};

PreparedKernel PrepareConv(const Problem& problem) {
  const Operand& weight = problem.input(kFilters);
  const ops::Window window(problem, ops::SpatialAxes(weight.layout).shape);
  const int64_t groups = problem.attributes.GetInt("groups");
  const bool is_depthwise = weight.shape()[0] == groups && weight.shape()[1] == 1;
  PreparedKernel direct = PrepareDirect(problem, window);
  if (is_depthwise || problem.input(kImages).layout.count() == 0) return direct;
  if (groups == 1 && std::ranges::all_of(window.axes(), IsPointwise))
    return PreparePointwise(problem);

  const LibraryConv library(problem, window);
  if (library.kernel_name().empty()) return direct;
  const auto run = [library, direct](const Arguments& arguments) {
    if (library.Run(arguments)) return;
    ops::NoteSubstitute(direct.name);
    direct.run(arguments);
  };
  return {.run = run, .workspace_bytes = library.workspace_bytes(), .name = library.kernel_name()};
}

}  // namespace

void AddConv(const KernelList& list) {
  list.Add("conv", "conv", Types::kTuned, PrepareConv, SupportsConv);
}

}  // namespace infini::cuda
