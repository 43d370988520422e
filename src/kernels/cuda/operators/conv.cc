// Channels-last convolution: a product for 1x1 filters, the direct kernel for depthwise ones, and
// the vendor's library for the rest.
#include <algorithm>

#include "infini/ops/evaluate.h"
#include "infini/ops/substitute.h"
#include "kernels/cuda/operators/batched_product.h"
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

// Whether as much padding at the end as at the beginning would give the same windows.
bool CanPadEvenly(const ops::WindowAxis& axis) {
  const int64_t slack = axis.input + 2 * axis.pad_begin - (axis.kernel - 1) * axis.dilation - 1;
  return slack >= 0 && slack / axis.stride + 1 == axis.output;
}

bool HasEpilogue(const Problem& problem) {
  return problem.has_input(kBias) || problem.has_input(kResidual) ||
         ActivationOf(problem).function != Unary::kNone;
}

// In float16, the sums could overflow where the epilogue's result does not.
DataType TypeOfSums(const Problem& problem) {
  const DataType dtype = problem.output().dtype;
  const bool needs_range = problem.has_input(kBias) || problem.has_input(kResidual) ||
                           !CommutesWithRounding(ActivationOf(problem));
  return dtype == DataType::kFloat16 && needs_range ? DataType::kFloat32 : dtype;
}

// The library takes dense tensors of one type and even padding, and has no epilogue. This makes up
// for that.
class LibraryConv {
 public:
  LibraryConv(const Problem& problem, const ops::Window& window) : dtype_(TypeOfSums(problem)) {
    const Operand& input = problem.input(kInput);
    const Operand& weight = problem.input(kWeight);
    Convolution convolution{dtype_,
                            input.shape()[0],
                            input.shape()[1],
                            weight.shape()[0],
                            problem.attributes.GetInt("groups"),
                            window.axes()};
    const bool pads_evenly = std::ranges::all_of(convolution.axes, CanPadEvenly);
    const bool widens = dtype_ != input.dtype;
    if (pads_evenly || widens) input_ = Stage(input);
    if (!pads_evenly) PadInput(input_ ? DenseLike(input) : input.layout, convolution.axes);
    if (convolution.axes.size() == 1)
      convolution.axes.insert(convolution.axes.begin(), {1, 1, 1, 1, 1, 0, 0});
    weight_ = Stage(weight);
    PrepareEpilogue(problem);
    // TensorFloat-32 holds every value of float16.
    call_ = PrepareLibraryConvolution(convolution, problem.allows_tf32 || widens);
    if (call_) library_offset_ = scratch_.Reserve(call_->workspace_bytes);
  }

  // Empty if the library has no method.
  std::string_view kernel_name() const { return call_ ? call_->kernel_name : ""; }
  size_t workspace_bytes() const { return scratch_.bytes(); }

  // Gives false if the library has no method for these pointers.
  bool Run(const Arguments& arguments) const {
    void* const workspace = arguments.workspace;
    const auto staged = [&](const std::optional<Staged>& operand,
                            const void* given) -> const void* {
      if (!operand) return given;
      operand->copy.Run(At(workspace, operand->offset), {given}, arguments.stream);
      return At(workspace, operand->offset);
    };
    ConvolutionData data{staged(input_, arguments.inputs[kInput]),
                         staged(weight_, arguments.inputs[kWeight]),
                         sums_offset_ ? At(workspace, *sums_offset_) : arguments.outputs[0]};
    if (padding_) {
      PadCall call = *padding_;
      call.input.data = data.input;
      data.input = call.output.data = At(workspace, padded_offset_);
      LaunchPad(call, arguments.stream);
    }

    if (!call_.value().run(data, At(workspace, library_offset_), arguments.stream)) return false;
    if (epilogue_) {
      epilogue_->Run(arguments.outputs[0],
                     {data.output, arguments.inputs[kBias], arguments.inputs[kResidual]},
                     arguments.stream);
    }
    return true;
  }

 private:
  // An operand that goes through the workspace.
  struct Staged {
    Map copy;
    size_t offset;
  };

  static Layout DenseLike(const Operand& operand) {
    return Layout::Dense(operand.shape(), Access::kChannelsLast);
  }

  bool SuitsLibrary(const Operand& operand) const {
    return operand.dtype == dtype_ && operand.layout.PixelPitch() == operand.shape()[1];
  }

  size_t Reserve(const Layout& layout) {
    return scratch_.Reserve(ops::ByteSize(layout.count(), dtype_));
  }

  std::optional<Staged> Stage(const Operand& operand) {
    if (SuitsLibrary(operand)) return std::nullopt;
    const MapKind kind = operand.dtype == dtype_ ? MapKind::kCopy : MapKind::kCast;
    return Staged{Map(kind, {dtype_, DenseLike(operand)}, {operand}), Reserve(operand.layout)};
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
    padded_offset_ = Reserve(padded);
  }

  void PrepareEpilogue(const Problem& problem) {
    const Operand output{problem.output().dtype, AsPixels(problem.output().layout)};
    const Operand sums{dtype_, Layout::Dense(output.shape())};
    if (!SuitsLibrary(problem.output())) sums_offset_ = Reserve(sums.layout);
    if (!HasEpilogue(problem)) {
      if (sums_offset_) epilogue_.emplace(MapKind::kCopy, output, std::vector{sums});
      return;
    }
    const Operand bias{output.dtype, Layout::Dense({output.shape()[1]})};
    const Operand residual{output.dtype, problem.has_input(kResidual)
                                             ? AsPixels(problem.input(kResidual).layout)
                                             : Layout{}};
    epilogue_.emplace(MapKind::kEpilogue, output, std::vector{sums, bias, residual},
                      ActivationOf(problem));
  }

  DataType dtype_;  // The library's.
  Scratch scratch_;
  std::optional<Staged> input_;
  std::optional<Staged> weight_;
  std::optional<PadCall> padding_;
  std::optional<LibraryCall<ConvolutionData>> call_;
  std::optional<Map> epilogue_;
  size_t padded_offset_ = 0;
  std::optional<size_t> sums_offset_;
  size_t library_offset_ = 0;
};

PreparedKernel PrepareConv(const Problem& problem) {
  const Operand& weight = problem.input(kWeight);
  const ops::Window window(problem, ops::SpatialAxes(weight.layout).shape);
  const int64_t groups = problem.attributes.GetInt("groups");
  const bool is_depthwise = weight.shape()[0] == groups && weight.shape()[1] == 1;
  PreparedKernel direct = PrepareDirect(problem, window);
  if (is_depthwise || problem.input(kInput).layout.count() == 0) return direct;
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
  list.Add(schema::Conv::kName, "conv", Types::kTuned, PrepareConv, SupportsConv);
}

}  // namespace infini::cuda
