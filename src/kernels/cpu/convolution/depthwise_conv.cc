// Convolution with one filter per channel, over one to three spatial axes.
#include <algorithm>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/convolution/depthwise_conv.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/kernels.h"
#include "ops/convolution/window.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using enum schema::Conv::Input;

// A block's input is read once for each vector of channels, and should stay in the cache meanwhile.
constexpr int64_t kBlockFloats = int64_t{32} * 1024;

size_t PackedBytes(const Layout& weight) {
  return FloatBytes(PackedFloats(ops::SpatialAxes(weight).count(), weight.shape[0]));
}

Support SupportsDepthwise(const Signature& signature) {
  const std::optional<ops::Dims>& weight = signature.inputs[kWeight].value().shape;
  const int64_t groups = signature.attributes.GetInt("groups");
  if (groups == 1 || !weight || weight->size() < 3 || weight->size() > 5 ||
      !((*weight)[0] == groups && (*weight)[1] == 1)) {
    return Support::Decline("needs one filter per channel, over one to three axes");
  }
  const auto pack = [](const ops::Tensor& tensor) {
    const Layout layout = Layout::Of(tensor);
    rt::Buffer packed(PackedBytes(layout));
    PackFilterVectors(static_cast<const float*>(tensor.data()), layout, AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {{kWeight, Format("depthwise.{}", Simd().name), pack}}};
}

SlidingAxis AxisFromLast(const ops::Window& window, size_t back) {
  if (back >= window.axes().size()) return DepthwiseConv::kNoAxis;
  const ops::WindowAxis& axis = window.axes()[window.axes().size() - 1 - back];
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
}

PreparedKernel PrepareDepthwise(const Problem& problem) {
  const ops::Operand& weight = problem.input(kWeight);
  const Layout& output = problem.output().layout;
  const ops::Window window(problem, ops::SpatialAxes(weight.layout).shape);
  DepthwiseBlock whole{};
  whole.down = AxisFromLast(window, 1);
  whole.across = AxisFromLast(window, 0);
  whole.channels = output.shape[1];
  whole.input_pitch = problem.input(kInput).layout.PixelPitch();
  whole.output_pitch = output.PixelPitch();
  whole.output_row_pitch = whole.across.output * whole.output_pitch;
  if (problem.has_input(kResidual))
    whole.residual_pitch = problem.input(kResidual).layout.PixelPitch();
  const SlidingAxis deep = AxisFromLast(window, 2);
  const DepthwiseConv conv(whole, output.shape[0] * deep.output,
                           whole.down.output * whole.output_row_pitch,
                           Activation(problem.attributes), problem.threads, deep);
  const auto run = [conv, weight](const Arguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    if (!weight.packed)
      PackFilterVectors(arguments.input<float>(kWeight), weight.layout, workspace);
    conv.Run({arguments.input<float>(kInput),
              weight.packed ? arguments.input<float>(kWeight) : workspace,
              arguments.input<float>(kBias), arguments.input<float>(kResidual),
              arguments.output<float>()});
  };
  return {run, weight.packed ? 0 : PackedBytes(weight.layout)};
}

}  // namespace

DepthwiseConv::DepthwiseConv(const DepthwiseBlock& whole, int64_t images,
                             int64_t output_image_pitch, Activation activation, int threads,
                             const SlidingAxis& deep)
    : whole_(whole),
      deep_(deep),
      images_(images),
      output_image_pitch_(output_image_pitch),
      activation_(std::move(activation)),
      threads_(threads) {
  whole_.taps = deep.window * whole.down.window * whole.across.window;
  // Threads share the larger of pixels and channels, as in the products before and after.
  const int64_t rows = whole_.down.output;
  const int64_t pixels = rows * whole_.across.output;
  const int64_t vectors = CeilDivide(whole_.channels, Simd().gemm->lanes);
  const int64_t row_floats = whole_.across.input * whole_.down.stride * whole_.channels;
  const int64_t blocks = std::max(CeilDivide(rows * row_floats, kBlockFloats),
                                  CeilDivide<int64_t>(2 * threads_, images_));
  const bool splits_channels = whole_.channels > pixels || rows == 1;
  const int64_t most_blocks = CeilDivide(rows, std::max<int64_t>(whole_.down.window, 1));
  row_blocks_ =
      splits_channels ? 1 : std::clamp<int64_t>(RoundUp<int64_t>(blocks, threads_), 1, most_blocks);
  block_channels_ = CeilDivide(vectors, splits_channels ? blocks : 1) * Simd().gemm->lanes;
}

void DepthwiseConv::Run(const Data& data) const {
  const int64_t channel_blocks = CeilDivide(whole_.channels, block_channels_);
  const int64_t cost =
      CeilDivide(whole_.down.output, row_blocks_) * whole_.across.output * block_channels_;
  ops::ParallelRanges(
      threads_, images_ * row_blocks_ * channel_blocks, cost, [&](int64_t begin, int64_t end, int) {
        for (int64_t task = begin; task < end; ++task) {
          RunBlock(data, task / channel_blocks, task % channel_blocks * block_channels_);
        }
      });
}

// One pass for each plane of the filter, which adds to the one before. The block's input is the
// first plane of the batch.
void DepthwiseConv::AddPlanes(DepthwiseBlock block, int64_t image) const {
  const DepthwiseBlock start = block;
  const int64_t plane_floats = start.down.input * start.across.input * start.input_pitch;
  for (int64_t tap = 0; tap < deep_.window; ++tap) {
    const int64_t plane =
        image % deep_.output * deep_.stride - deep_.pad_begin + tap * deep_.dilation;
    const bool is_inside = plane >= 0 && plane < deep_.input;
    const bool is_last = tap + 1 == deep_.window;
    if (!is_inside && !is_last) continue;
    block.down.window = is_inside ? start.down.window : 0;
    if (is_inside)
      block.input = start.input + (image / deep_.output * deep_.input + plane) * plane_floats;
    block.weights =
        start.weights + tap * start.down.window * start.across.window * Simd().gemm->lanes;
    block.bounds = is_last ? activation_.bounds() : nullptr;
    Simd().depthwise(block);
    block.bias = nullptr;
    block.residual = block.output;
    block.residual_pitch = block.output_pitch;
  }
}

// `row_block` counts through the images.
void DepthwiseConv::RunBlock(const Data& data, int64_t row_block, int64_t channel) const {
  const int64_t image = row_block / row_blocks_;
  const int64_t width = whole_.across.output;
  const auto residual_at = [&](int64_t row) {
    const int64_t pixel = (image * whole_.down.output + row) * width;
    return data.residual != nullptr ? data.residual + pixel * whole_.residual_pitch + channel
                                    : nullptr;
  };
  DepthwiseBlock block = whole_;
  block.first_row = whole_.down.output * (row_block % row_blocks_) / row_blocks_;
  block.end_row = whole_.down.output * (row_block % row_blocks_ + 1) / row_blocks_;
  block.channels = std::min(block_channels_, whole_.channels - channel);
  block.input = data.input + channel;
  block.weights = data.weights + channel * block.taps;
  block.output = data.output + image * output_image_pitch_ + channel;
  if (data.bias != nullptr) block.bias = data.bias + channel;
  block.residual = activation_.Added(residual_at(0));
  AddPlanes(block, image);

  const bool has_one_pitch = block.output_row_pitch == width * block.output_pitch;
  const int64_t rows = has_one_pitch ? block.end_row - block.first_row : 1;
  for (int64_t row = block.first_row; row < block.end_row; row += rows) {
    activation_.ApplyRest({block.output + row * block.output_row_pitch, block.output_pitch,
                           rows * width, block.channels, channel, residual_at(row),
                           block.residual_pitch});
  }
}

void AddDepthwiseConv(KernelList& list) {
  list.AddWidening(schema::Conv::kName, "depthwise", SupportsDepthwise, PrepareDepthwise);
}

}  // namespace infini::cpu
