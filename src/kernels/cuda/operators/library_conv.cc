#include "kernels/cuda/operators/library_conv.h"

#include <algorithm>
#include <bit>
#include <variant>

#include "kernels/cuda/operators/libraries.h"
#include "kernels/cuda/operators/maps.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using enum schema::Conv::Input;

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
  LibraryConv(const Problem& problem, const ops::Window& window, Access order)
      : dtype_(TypeOfSums(problem)), order_(order) {
    const Operand& input = problem.input(kInput);
    const Operand& weight = problem.input(kWeight);
    Convolution convolution{dtype_,
                            order == Access::kChannelsLast,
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
    calls_ = PrepareLibraryConvolutions(convolution, problem.allows_tf32 || widens);
    library_offset_ = scratch_.Reserve(0);
  }

  const std::vector<LibraryCall<ConvolutionData>>& calls() const { return calls_; }
  size_t WorkspaceOf(const LibraryCall<ConvolutionData>& call) const {
    return library_offset_ + call.workspace_bytes;
  }

  // Gives false if the library has no method for these pointers.
  bool Run(const LibraryCall<ConvolutionData>& library, const Arguments& arguments) const {
    void* const workspace = arguments.workspace;
    const auto staged = [&](const std::optional<Staged>& operand,
                            const void* given) -> const void* {
      if (!operand) return given;
      void* target = At(workspace, operand->offset);
      if (const Copy* copy = std::get_if<Copy>(&operand->step)) {
        copy->Run(given, target, arguments.stream);
      } else {
        std::get<Map>(operand->step).Run(target, {given}, arguments.stream);
      }
      return target;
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

    if (!library.run(data, At(workspace, library_offset_), arguments.stream)) return false;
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
    std::variant<Copy, Map> step;
    size_t offset;
  };

  Layout DenseLike(const Operand& operand) const { return Layout::Dense(operand.shape(), order_); }

  bool SuitsLibrary(const Operand& operand) const {
    return operand.dtype == dtype_ &&
           (order_ == Access::kDense ? operand.layout.Satisfies(order_)
                                     : operand.layout.PixelPitch() == operand.shape()[1]);
  }

  size_t Reserve(const Layout& layout) {
    return scratch_.Reserve(ops::ByteSize(layout.count(), dtype_));
  }

  std::optional<Staged> Stage(const Operand& operand) {
    if (SuitsLibrary(operand)) return std::nullopt;
    const size_t offset = Reserve(operand.layout);
    if (operand.dtype == dtype_)
      return Staged{Copy(dtype_, operand.layout, DenseLike(operand)), offset};
    return Staged{Map(MapKind::kCast, {dtype_, DenseLike(operand)}, {operand}), offset};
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
    const Layout padded = Layout::Dense(shape, order_);
    padding_ = PadCallOf(dtype_, PadMode::kConstant, input, before, padded);
    padded_offset_ = Reserve(padded);
  }

  void PrepareEpilogue(const Problem& problem) {
    const Operand& output = problem.output();
    const Operand sums{dtype_, DenseLike(output)};
    if (!SuitsLibrary(output)) sums_offset_ = Reserve(sums.layout);
    if (!HasEpilogue(problem)) {
      if (sums_offset_) epilogue_.emplace(MapKind::kCopy, output, std::vector{sums});
      return;
    }
    const Operand bias{output.dtype, PositionsAlong(1, output.shape())};
    const Operand residual = problem.inputs[kResidual].value_or(Operand{output.dtype});
    epilogue_.emplace(MapKind::kEpilogue, output, std::vector{sums, bias, residual},
                      ActivationOf(problem));
  }

  DataType dtype_;  // The library's, as is the next.
  Access order_;
  Scratch scratch_;
  std::optional<Staged> input_;
  std::optional<Staged> weight_;
  std::optional<PadCall> padding_;
  std::vector<LibraryCall<ConvolutionData>> calls_;
  std::optional<Map> epilogue_;
  size_t padded_offset_ = 0;
  std::optional<size_t> sums_offset_;
  size_t library_offset_ = 0;
};

// The sizes that vary between runs count only by their power of two, so that few are timed.
Sizes KeyOf(const Problem& problem, const ops::Window& window) {
  const auto roughly = [](int64_t size) {
    return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(size)));
  };
  const Sizes& input = problem.input(kInput).shape();
  const Sizes& weight = problem.input(kWeight).shape();
  Sizes key = {static_cast<int64_t>(problem.output().dtype),
               problem.allows_tf32,
               static_cast<int64_t>(TypeOfSums(problem)),
               HasEpilogue(problem),
               roughly(input[0]),
               input[1],
               weight[0],
               weight[1]};
  for (const ops::WindowAxis& axis : window.axes()) {
    for (const int64_t number : {roughly(axis.input), axis.kernel, axis.stride, axis.dilation,
                                 axis.pad_begin, axis.pad_end}) {
      key.push_back(number);
    }
  }
  return key;
}

}  // namespace

std::optional<LibraryConvCall> PrepareLibraryConv(const Problem& problem,
                                                  const ops::Window& window) {
  std::vector<Method> methods;
  std::string_view name;
  for (const Access order : {Access::kChannelsLast, Access::kDense}) {
    const auto conv = std::make_shared<const LibraryConv>(problem, window, order);
    for (const LibraryCall<ConvolutionData>& call : conv->calls()) {
      name = call.kernel_name;
      methods.push_back({2 * call.method + (order == Access::kDense ? 1 : 0),
                         std::bind_front(&LibraryConv::Run, conv, call), conv->WorkspaceOf(call)});
    }
  }
  if (methods.empty()) return std::nullopt;
  return LibraryConvCall{name, methods[FindFastest(KeyOf(problem, window), problem, methods)]};
}

}  // namespace infini::cuda
