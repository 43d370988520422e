// Convolution with one filter per channel, over one to three spatial axes.
#include <algorithm>

#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/quantization.h"
#include "kernels/cpu/convolution/depthwise_conv.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/quantized/results.h"
#include "ops/convolution/window.h"
#include "ops/host/elements.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

using enum schema::Conv::Input;

// A block's input is read once for each vector of channels, and should stay in the cache meanwhile.
constexpr int64_t kBlockFloats = int64_t{32} * 1024;

size_t PackedBytes(const Layout& weight) {
  return FloatBytes(PackedFloats(ops::SpatialAxes(weight).count(), weight.shape[0]));
}

// int8 weights become floats, which are few.
void PackDepthwise(const void* weight, rt::DataType dtype, const Layout& layout, float* packed) {
  if (dtype == rt::DataType::kFloat32)
    return PackFilterVectors(static_cast<const float*>(weight), layout, packed);
  const int64_t lanes = Simd().gemm->lanes;
  const int64_t taps = ops::SpatialAxes(layout).count();
  std::fill_n(packed, PackedFloats(taps, layout.shape[0]), 0.0F);
  for (int64_t index = 0; index < layout.count(); ++index) {
    const int64_t lane = index / taps % lanes;
    packed[(index / taps - lane) * taps + index % taps * lanes + lane] =
        static_cast<const int8_t*>(weight)[layout.OffsetOf(index)];
  }
}

// From packed weights to packed weights, which may be the same. There is one zero or one each.
void TakeZerosOff(const float* weights, const Layout& layout, const int8_t* zeros,
                  int64_t zero_step, float* centered) {
  const int64_t lanes = Simd().gemm->lanes;
  const int64_t taps = ops::SpatialAxes(layout).count();
  for (int64_t first = 0; first < layout.shape[0]; first += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const auto zero =
          static_cast<float>(zeros[std::min(first + lane, layout.shape[0] - 1) * zero_step]);
      for (int64_t at = first * taps + lane; at < (first + lanes) * taps; at += lanes) {
        centered[at] = weights[at] - zero;
      }
    }
  }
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
    PackDepthwise(tensor.data(), tensor.dtype(), layout, AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {{kWeight, Format("depthwise.{}", Simd().name), pack}}};
}

Support SupportsDepthwiseBytes(const Signature& signature) {
  Support support = SupportsDepthwise(signature);
  if (!support.accepted()) return support;
  const std::optional<Sizes> weight = ToSizes(signature.inputs[kWeight].value().shape.value());
  if (!weight || weight->size() > 4 || Layout::Dense(*weight).strides[0] > kMaxByteTaps)
    return Support::Decline("needs a small window over one or two axes");
  if (!CanFinishIntegers(signature)) return Support::Decline("cannot apply that activation");
  support.inputs.insert(support.inputs.end(),
                        {Access::kAnyStrides, Access::kDense, Access::kDense});
  return support;
}

SlidingAxis AxisFromLast(const ops::Window& window, size_t back) {
  if (back >= window.axes().size()) return DepthwiseConv::kNoAxis;
  const ops::WindowAxis& axis = window.axes()[window.axes().size() - 1 - back];
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin};
}

// Gives what quantized_conv adds to conv in each run.
std::function<DepthwiseBytes(const Arguments&)> BinderOfBytes(const Problem& problem) {
  const bool is_signed = problem.input(kInput).dtype == rt::DataType::kInt8;
  return [is_signed, terms = FilterTermsBinder(problem)](const Arguments& arguments) {
    const uint8_t zero = InputZeroOf(arguments);
    return DepthwiseBytes{static_cast<float>(is_signed ? static_cast<int8_t>(zero) : zero),
                          is_signed, terms(arguments)};
  };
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
  const auto bind_bytes = weight.dtype == rt::DataType::kInt8 ? BinderOfBytes(problem) : nullptr;
  constexpr size_t kZeros = schema::QuantizedConv::kWeightZero;
  const int64_t zeros =
      bind_bytes && problem.has_input(kZeros) ? problem.input(kZeros).layout.count() : 0;
  const auto run = [conv, weight, bind_bytes, zeros](const Arguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    if (!weight.packed)
      PackDepthwise(arguments.inputs[kWeight], weight.dtype, weight.layout, workspace);
    DepthwiseConv::Data data{
        arguments.inputs[kInput], weight.packed ? arguments.input<float>(kWeight) : workspace,
        arguments.input<float>(kBias), arguments.input<float>(kResidual), arguments.outputs[0]};
    if (bind_bytes) data.bias = data.bytes.emplace(bind_bytes(arguments)).terms.bias;
    if (zeros > 0) {
      TakeZerosOff(data.weights, weight.layout, arguments.input<int8_t>(kZeros), zeros > 1 ? 1 : 0,
                   workspace);
      data.weights = workspace;
    }
    conv.Run(data);
  };
  return {run, weight.packed && zeros == 0 ? 0 : PackedBytes(weight.layout)};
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
      block.input = Advance(start.input, kFloat32,
                            (image / deep_.output * deep_.input + plane) * plane_floats);
    block.weights =
        start.weights + tap * start.down.window * start.across.window * Simd().gemm->lanes;
    block.bounds = is_last ? activation_.bounds() : nullptr;
    Simd().depthwise(block);
    block.bias = nullptr;
    block.residual = static_cast<const float*>(block.output);
    block.residual_pitch = block.output_pitch;
  }
}

// The block's input is the first image of the batch.
void DepthwiseConv::RunOnBytes(DepthwiseBlock block, DepthwiseBytes bytes, int64_t image,
                               int64_t channel) const {
  block.input = static_cast<const uint8_t*>(block.input) +
                image * block.down.input * block.across.input * block.input_pitch;
  block.bounds = activation_.bounds();
  bytes.terms = FiltersFrom(channel, bytes.terms);
  Simd().depthwise_bytes(block, bytes);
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
  const auto type_of = [](bool is_bytes) {
    return is_bytes ? rt::DataType::kUInt8 : rt::DataType::kFloat32;
  };
  const bool gives_bytes = data.bytes && data.bytes->terms.result == GemmResult::kBytes;
  block.input = ops::Advance(data.input, type_of(data.bytes.has_value()), channel);
  block.weights = data.weights + channel * block.taps;
  block.output =
      ops::Advance(data.output, type_of(gives_bytes), image * output_image_pitch_ + channel);
  if (data.bias != nullptr) block.bias = data.bias + channel;
  block.residual = activation_.Added(residual_at(0));
  data.bytes ? RunOnBytes(block, *data.bytes, image, channel) : AddPlanes(block, image);
  if (gives_bytes) return;

  const bool has_one_pitch = block.output_row_pitch == width * block.output_pitch;
  const int64_t rows = has_one_pitch ? block.end_row - block.first_row : 1;
  for (int64_t row = block.first_row; row < block.end_row; row += rows) {
    activation_.ApplyRest({static_cast<float*>(block.output) + row * block.output_row_pitch,
                           block.output_pitch, rows * width, block.channels, channel,
                           residual_at(row), block.residual_pitch});
  }
}

void AddDepthwiseConv(KernelList& list) {
  list.AddWidening(schema::Conv::kName, "depthwise", SupportsDepthwise, PrepareDepthwise);
  list.AddForAnyType(schema::QuantizedConv::kName, "int8_depthwise", SupportsDepthwiseBytes,
                     PrepareDepthwise);
}

}  // namespace infini::cpu
