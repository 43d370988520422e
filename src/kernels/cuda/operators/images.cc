// Resizing, the samplers, and the overlap_add to which a transposed convolution is decomposed.
#include "kernels/cuda/device/images.h"

#include <algorithm>
#include <bit>

#include "infini/ops/schemas/vision.h"
#include "kernels/cuda/operators/walks.h"

namespace infini::cuda {
namespace {

using schema::ResizeAxis;

bool IsNearest(const ops::Attributes& attributes) {
  return ops::ResizeSettings(attributes).filter == ops::ResizeSettings::Filter::kNearest;
}

Support SupportsResize(const Signature& signature) {
  if (IsNearest(signature.attributes) || signature.outputs[0].dtype == DataType::kFloat32)
    return {};
  return Support::Decline("interpolates only float32");
}

PreparedKernel PrepareResize(const Problem& problem) {
  const Operand& output = problem.output();
  const size_t axis = ops::ResolveAxis(problem.attributes.GetInt("axis"), output.layout.rank());
  Layout source{output.shape(), problem.input(ResizeAxis::kInput).strides()};
  const ops::AxisSampler sampler(problem, axis, std::exchange(source.strides[axis], 0));
  const Axes axes =
      ops::CollapseAxes({output.layout, source, PositionsAlong(axis, output.shape())});
  const std::optional<Operand>& region = problem.inputs[ResizeAxis::kRegion];
  const ResizeCall prepared{
      .axis = sampler.axis(),
      .given = {nullptr, nullptr, region ? region->strides()[0] : 0},
      .walk = WalkAlong(axes, axes[0].strides[2] == 0 ? LanesOf(output.dtype) : 1),
      .is_nearest = IsNearest(problem.attributes),
      .outside = problem.attributes.GetFloat("outside"),
      .output = {nullptr, output.dtype},
      .input = {nullptr, output.dtype},
      .workspace = nullptr,
      .error_flag = nullptr};
  const auto run = [prepared](const Arguments& arguments) {
    ResizeCall call = prepared;
    call.given.scale = arguments.input<double>(ResizeAxis::kScale);
    call.given.region = arguments.input<double>(ResizeAxis::kRegion);
    call.output.data = arguments.outputs[0];
    call.input.data = arguments.inputs[ResizeAxis::kInput];
    call.workspace = arguments.workspace;
    call.error_flag = arguments.finding;
    LaunchResize(call, arguments.stream);
  };
  PreparedKernel kernel{run, sampler.table_bytes()};
  if (problem.has_input(ResizeAxis::kScale)) {
    kernel.report = [axis = sampler.axis()](const ops::Finding& found) {
      axis.RefuseScale(std::bit_cast<double>(found.value));
    };
  }
  return kernel;
}

// For an operator whose result has two axes besides the spatial ones.
std::string RefusalOfRank(const Signature& signature) {
  const std::optional<ops::Dims>& shape = signature.outputs[0].shape;
  if (shape && shape->size() <= 2 + kImageAxes) return "";
  return StrCat("needs an image of at most ", kImageAxes, " axes");
}

PreparedKernel PrepareGridSample(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& grid = problem.input(schema::GridSample::kGrid).layout;
  const Layout& output = problem.output().layout;
  const Layout pixels = output.WithoutAxis(1);
  Layout images = Nowhere(pixels.shape);
  images.strides[0] = input.strides[0];
  GridSampleCall prepared{.settings = ops::GridSettings(problem.attributes),
                          .pixels = WalkOf({pixels, grid.Axes(0, grid.rank() - 1), images}),
                          .rank = static_cast<int>(input.rank() - 2),
                          .sizes = {},
                          .strides = {},
                          .coordinate_step = grid.strides.back(),
                          .channels = input.shape[1],
                          .input_channel_step = input.strides[1],
                          .output_channel_step = output.strides[1],
                          .output = nullptr,
                          .input = nullptr,
                          .grid = nullptr};
  std::reverse_copy(input.shape.begin() + 2, input.shape.end(), prepared.sizes);
  std::reverse_copy(input.strides.begin() + 2, input.strides.end(), prepared.strides);
  return {[prepared](const Arguments& arguments) {
    GridSampleCall call = prepared;
    call.output = arguments.output<float>();
    call.input = arguments.input<float>(0);
    call.grid = arguments.input<float>(schema::GridSample::kGrid);
    LaunchGridSample(call, arguments.stream);
  }};
}

PreparedKernel PrepareRoiPool(const Problem& problem) {
  const ops::RoiBins bins(problem);
  const Layout& output = problem.output().layout;
  const Layout channels{output.shape, {0, problem.input(0).strides()[1], 0, 0}};
  const Layout numbers{output.shape, {0, 0, output.shape[3], 1}};
  const auto run = [bins, width = Divisor(output.shape[3]),
                    walk = WalkOf({output, channels, PositionsAlong(0, output.shape), numbers})](
                       const Arguments& arguments) {
    LaunchRoiPool({bins, walk, width, arguments.output<float>(), arguments.input<float>(0),
                   arguments.input<float>(schema::RoiPool::kRegions),
                   arguments.input<int64_t>(schema::RoiPool::kImages), arguments.finding},
                  arguments.stream);
  };
  return {run, 0, [bins](const ops::Finding& found) {
            bins.Refuse(static_cast<ops::RoiBins::Fault>(found.limit), found.value);
          }};
}

PreparedKernel PrepareOverlapAdd(const Problem& problem) {
  const Layout& input = problem.input(0).layout;
  const Layout& output = problem.output().layout;
  const size_t rank = output.rank() - 2;
  OverlapAddCall prepared{};
  std::ranges::fill(prepared.axes, OverlapAddCall::Axis{{}, {}, {}, 0, 1, 1, 0, 0});
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t pad = problem.input(schema::OverlapAdd::kPads).values[axis];
    if (pad > INT64_MAX - output.shape[1 + axis])
      throw Error(StrCat("a padding of ", pad, " is too large"), Error::Kind::kShape);
    prepared.axes[kImageAxes - rank + axis] = {
        .size = Divisor(output.shape[1 + axis]),
        .stride = Divisor(problem.attributes.GetInts("strides")[axis]),
        .dilation = Divisor(problem.attributes.GetInts("dilations")[axis]),
        .pad = pad,
        .windows = input.shape[1 + axis],
        .taps = input.shape[1 + rank + axis],
        .window_step = input.strides[1 + axis],
        .tap_step = input.strides[1 + rank + axis]};
  }
  prepared.channels = Divisor(output.shape.back());
  prepared.count = output.count();
  prepared.image_step = input.strides[0];
  prepared.channel_step = input.strides.back();
  return {[prepared](const Arguments& arguments) {
    OverlapAddCall call = prepared;
    call.output = arguments.output<float>();
    call.input = arguments.input<float>(0);
    LaunchOverlapAdd(call, arguments.stream);
  }};
}

}  // namespace

// Those of Types::kTuned get float32, since these operators take no 16-bit floats.
void AddImages(const KernelList& list) {
  list.Add(ResizeAxis::kName, "resize", Types::kComputed, PrepareResize, SupportsResize);
  list.Add(schema::RoiPool::kName, "sampler", Types::kTuned, PrepareRoiPool);
  list.Add(schema::GridSample::kName, "sampler", Types::kTuned, PrepareGridSample,
           [](const Signature& signature) { return Support{.refusal = RefusalOfRank(signature)}; });
  list.Add(schema::OverlapAdd::kName, "overlap", Types::kTuned, PrepareOverlapAdd,
           [](const Signature& signature) {
             return Support{.outputs = {Access::kDense}, .refusal = RefusalOfRank(signature)};
           });
}

}  // namespace infini::cuda
