// Convolution with one filter per channel, over one or two spatial axes.
#include <algorithm>

#include "kernels/cpu/activation.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/kernels.h"
#include "ops/defs/window.h"
#include "ops/host/parallel.h"

namespace infini::cpu {
namespace {

enum Input : size_t { kInput, kWeight, kBias, kResidual };

int64_t WeightPitch(const Layout& weight) { return RoundUp(weight.shape[0], Simd().gemm->lanes); }

size_t PackedBytes(const Layout& weight) {
  return FloatBytes(ops::SpatialAxes(weight).count() * WeightPitch(weight));
}

// To [taps][channels, padded to whole vectors].
void PackWeights(const float* weight, const Layout& layout, const Layout& taps, float* packed) {
  for (int64_t tap = 0; tap < taps.count(); ++tap) {
    PackRows(weight + taps.OffsetOf(tap), kFloat32, {{1, layout.shape[0]}, {0, layout.strides[0]}},
             0, 1, packed + tap * WeightPitch(layout));
  }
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
    PackWeights(static_cast<const float*>(tensor.data()), layout, ops::SpatialAxes(layout),
                AsFloats(packed));
    return packed;
  };
  return {
      .inputs = {Access::kChannelsLast, Access::kAnyStrides, Access::kDense, Access::kChannelsLast},
      .outputs = {Access::kChannelsLast},
      .packings = {{kWeight, Format("depthwise.{}", Simd().name), pack}}};
}

// Everything but the pointers and the window's rows.
DepthwiseRow RowGeometry(const Problem& problem, const ops::WindowAxis& across,
                         int64_t row_dilation) {
  DepthwiseRow row{};
  row.input_pitch = problem.input(kInput).layout.PixelPitch();
  row.input_width = across.input;
  row.input_row_step = row_dilation * across.input * row.input_pitch;
  row.weight_pitch = WeightPitch(problem.input(kWeight).layout);
  row.channels = problem.output().shape()[1];
  row.window_width = across.kernel;
  row.stride = across.stride;
  row.dilation = across.dilation;
  row.pad_begin = across.pad_begin;
  if (problem.has_input(kResidual))
    row.residual_pitch = problem.input(kResidual).layout.PixelPitch();
  row.output_pitch = problem.output().layout.PixelPitch();
  row.output_width = across.output;
  return row;
}

PreparedKernel PrepareDepthwise(const Problem& problem) {
  const ops::Operand& weight = problem.input(kWeight);
  const Layout taps = ops::SpatialAxes(weight.layout);
  const ops::Window window(problem, taps.shape);
  constexpr ops::WindowAxis kOneRow{1, 1, 1, 1, 1, 0, 0};
  const ops::WindowAxis down = window.axes().size() == 2 ? window.axes()[0] : kOneRow;
  const DepthwiseRow geometry = RowGeometry(problem, window.axes().back(), down.dilation);
  const int64_t row_count = problem.output().shape()[0] * down.output;
  const int64_t row_cost = geometry.output_width * geometry.channels;

  const auto run = [=, activation = Activation(problem.attributes), compute = Simd().depthwise_row,
                    threads = problem.threads](const Arguments& arguments) {
    const auto* weights = arguments.input<float>(kWeight);
    if (!weight.packed) {
      PackWeights(weights, weight.layout, taps, static_cast<float*>(arguments.workspace));
      weights = static_cast<float*>(arguments.workspace);
    }
    ops::ParallelRanges(threads, row_count, row_cost, [&](int64_t begin, int64_t end, int) {
      DepthwiseRow row = geometry;
      row.bias = arguments.input<float>(kBias);
      row.bounds = activation.bounds();
      for (int64_t index = begin; index < end; ++index) {
        const int64_t y = index % down.output;
        const ops::WindowAxis::Taps inside = down.TapsInside(y);
        row.window_rows = inside.end - inside.begin;
        const int64_t input_y =
            row.window_rows > 0 ? down.Origin(y) + inside.begin * down.dilation : 0;
        const int64_t input_row = index / down.output * down.input + input_y;
        row.input = arguments.input<float>(kInput) + input_row * row.input_width * row.input_pitch;
        row.weights = weights + inside.begin * row.window_width * row.weight_pitch;
        const int64_t first_pixel = index * row.output_width;
        if (const auto* residual = arguments.input<float>(kResidual)) {
          row.residual = residual + first_pixel * row.residual_pitch;
        }
        row.output = arguments.output<float>() + first_pixel * row.output_pitch;
        compute(row);
        activation.ApplyRest(row.output, row.output_pitch, row.output_width, row.channels);
      }
    });
  };
  return {run, weight.packed ? 0 : PackedBytes(weight.layout)};
}

}  // namespace

void AddDepthwiseConv(KernelList& list) {
  list.AddWidening("conv", "depthwise", SupportsDepthwise, PrepareDepthwise);
}

}  // namespace infini::cpu
