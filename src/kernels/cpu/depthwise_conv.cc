// Convolution with one filter per channel, over one or two spatial axes.
#include <algorithm>

#include "infini/ops/schemas/convolution.h"
#include "kernels/cpu/activation.h"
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
  if (groups == 1 || !weight || weight->size() < 3 || weight->size() > 4 ||
      !((*weight)[0] == groups && (*weight)[1] == 1)) {
    return Support::Decline("needs one filter per channel, over one or two axes");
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

SlidingAxis Sliding(const ops::WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
}

class DepthwiseConv {
 public:
  explicit DepthwiseConv(const Problem& problem)
      : weight_(problem.input(kWeight)),
        taps_(ops::SpatialAxes(weight_.layout)),
        activation_(problem.attributes),
        threads_(problem.threads),
        images_(problem.output().shape()[0]) {
    const ops::Window window(problem, taps_.shape);
    whole_.down =
        window.axes().size() == 2 ? Sliding(window.axes()[0]) : SlidingAxis{1, 1, 1, 1, 1, 0};
    whole_.across = Sliding(window.axes().back());
    whole_.channels = problem.output().shape()[1];
    whole_.input_pitch = problem.input(kInput).layout.PixelPitch();
    whole_.output_pitch = problem.output().layout.PixelPitch();
    if (problem.has_input(kResidual))
      whole_.residual_pitch = problem.input(kResidual).layout.PixelPitch();

    // Threads share the larger of pixels and channels, as in the products before and after.
    const int64_t rows = whole_.down.output;
    const int64_t pixels = rows * whole_.across.output;
    const int64_t vectors = CeilDivide(whole_.channels, Simd().gemm->lanes);
    const int64_t row_floats = whole_.across.input * whole_.down.stride * whole_.channels;
    const int64_t blocks = std::max(CeilDivide(rows * row_floats, kBlockFloats),
                                    CeilDivide<int64_t>(2 * threads_, images_));
    const bool splits_channels = whole_.channels > pixels || rows == 1;
    row_blocks_ = splits_channels ? 1
                                  : std::clamp<int64_t>(RoundUp<int64_t>(blocks, threads_), 1,
                                                        CeilDivide(rows, whole_.down.window));
    block_channels_ = CeilDivide(vectors, splits_channels ? blocks : 1) * Simd().gemm->lanes;
  }

  size_t workspace_bytes() const { return weight_.packed ? 0 : PackedBytes(weight_.layout); }

  void operator()(const Arguments& arguments) const {
    const auto* weights = arguments.input<float>(kWeight);
    if (!weight_.packed) {
      PackFilterVectors(weights, weight_.layout, static_cast<float*>(arguments.workspace));
      weights = static_cast<float*>(arguments.workspace);
    }
    const int64_t channel_blocks = CeilDivide(whole_.channels, block_channels_);
    const int64_t cost =
        CeilDivide(whole_.down.output, row_blocks_) * whole_.across.output * block_channels_;
    ops::ParallelRanges(threads_, images_ * row_blocks_ * channel_blocks, cost,
                        [&](int64_t begin, int64_t end, int) {
                          for (int64_t task = begin; task < end; ++task) {
                            RunBlock(arguments, weights, task / channel_blocks,
                                     task % channel_blocks * block_channels_);
                          }
                        });
  }

 private:
  // `row_block` counts through the images.
  void RunBlock(const Arguments& arguments, const float* weights, int64_t row_block,
                int64_t channel) const {
    const int64_t image = row_block / row_blocks_;
    const int64_t width = whole_.across.output;
    const int64_t first_pixel = image * whole_.down.output * width;
    DepthwiseBlock block = whole_;
    block.first_row = whole_.down.output * (row_block % row_blocks_) / row_blocks_;
    block.end_row = whole_.down.output * (row_block % row_blocks_ + 1) / row_blocks_;
    block.channels = std::min(block_channels_, whole_.channels - channel);
    block.input = arguments.input<float>(kInput) +
                  image * block.down.input * block.across.input * block.input_pitch + channel;
    block.weights = weights + channel * taps_.count();
    block.bounds = activation_.bounds();
    block.output = arguments.output<float>() + first_pixel * block.output_pitch + channel;
    if (const auto* bias = arguments.input<float>(kBias)) block.bias = bias + channel;
    if (const auto* residual = arguments.input<float>(kResidual))
      block.residual = residual + first_pixel * block.residual_pitch + channel;
    Simd().depthwise(block);
    activation_.ApplyRest(block.output + block.first_row * width * block.output_pitch,
                          block.output_pitch, (block.end_row - block.first_row) * width,
                          block.channels);
  }

  ops::Operand weight_;
  Layout taps_;
  Activation activation_;
  int threads_;
  int64_t images_;
  DepthwiseBlock whole_{};  // Without the pointers.
  int64_t row_blocks_;
  int64_t block_channels_;
};

PreparedKernel PrepareDepthwise(const Problem& problem) {
  const DepthwiseConv conv(problem);
  return {conv, conv.workspace_bytes()};
}

}  // namespace

void AddDepthwiseConv(KernelList& list) {
  list.AddWidening(schema::Conv::kName, "depthwise", SupportsDepthwise, PrepareDepthwise);
}

}  // namespace infini::cpu
