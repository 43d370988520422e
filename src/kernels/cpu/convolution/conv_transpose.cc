// A transposed convolution as one plain convolution per phase. The output pixels of a phase are a
// stride apart and all meet the same taps, so each is written once and no zeros are multiplied.
#include <numeric>

#include "base/arithmetic.h"
#include "kernels/cpu/convolution/depthwise_conv.h"
#include "kernels/cpu/convolution/padded_input.h"
#include "kernels/cpu/gemm/weight_packer.h"

namespace infini::cpu {
namespace {

using Transposed = schema::ConvTranspose;

constexpr double kMaxPhases = 1024;

// The taps of one phase, from the last to the first, which is the order of the pixels they read.
struct PhaseTaps {
  Sizes remainders;  // Of tap * dilation, by the stride.
  Sizes last;
  Layout layout;  // In the weight, from `offset` on.
  int64_t offset = 0;
  Sizes pixel_steps;  // From tap to tap, in the input.
};

std::vector<PhaseTaps> PhasesOf(const Layout& weight, const ops::Attributes& attributes) {
  const ops::Ints& strides = attributes.GetInts("strides");
  const ops::Ints& dilations = attributes.GetInts("dilations");
  const Layout numbering = Layout::Dense(strides);
  std::vector<PhaseTaps> phases(numbering.count());
  for (int64_t index = 0; index < std::ssize(phases); ++index) {
    PhaseTaps& phase = phases[index];
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const int64_t remainder = index / numbering.strides[axis] % strides[axis];
      const int64_t common = std::gcd(strides[axis], dilations[axis]);
      int64_t count = 0;
      int64_t last = 0;
      for (int64_t tap = 0; tap < weight.shape[axis + 2]; ++tap) {
        if (tap * (dilations[axis] % strides[axis]) % strides[axis] != remainder) continue;
        ++count;
        last = tap;
      }
      phase.remainders.push_back(remainder);
      phase.last.push_back(last);
      phase.layout.shape.push_back(count);
      phase.layout.strides.push_back(-strides[axis] / common * weight.strides[axis + 2]);
      phase.offset += last * weight.strides[axis + 2];
      phase.pixel_steps.push_back(dilations[axis] / common);
    }
  }
  return phases;
}

// The weights of all phases, one after the other.
class PhaseWeights {
 public:
  PhaseWeights(const Layout& weight, const ops::Attributes& attributes, bool is_depthwise)
      : weight_(weight),
        groups_(attributes.GetInt("groups")),
        is_depthwise_(is_depthwise),
        phases_(PhasesOf(weight, attributes)) {
    for (const PhaseTaps& phase : phases_) {
      const int64_t own =
          is_depthwise ? PackedFloats(phase.layout.count(), groups_) : PackerOf(phase).floats();
      starts_.push_back(starts_.back() + RoundUp(own, kFloatsPerLine));
    }
  }

  const std::vector<PhaseTaps>& phases() const { return phases_; }
  int64_t StartOf(size_t phase) const { return starts_[phase]; }
  int64_t floats() const { return starts_.back(); }

  WeightPacker PackerOf(const PhaseTaps& phase) const {
    const int64_t inputs = weight_.shape[0] / groups_;
    return {{{groups_}, {inputs * weight_.strides[0]}},
            phase.layout,
            {{inputs, weight_.shape[1]}, {weight_.strides[0], weight_.strides[1]}}};
  }

  void Pack(const float* weight, float* packed) const {
    for (size_t index = 0; index < phases_.size(); ++index) {
      const PhaseTaps& phase = phases_[index];
      if (phase.layout.count() == 0) continue;
      if (is_depthwise_) {
        PackFilterVectors(weight + phase.offset, ops::Joined(weight_.Axes(0, 1), phase.layout),
                          packed + starts_[index]);
      } else {
        PackerOf(phase).Pack(weight + phase.offset, packed + starts_[index]);
      }
    }
  }

 private:
  Layout weight_;
  int64_t groups_;
  bool is_depthwise_;
  std::vector<PhaseTaps> phases_;
  std::vector<int64_t> starts_ = {0};
};

// The pixels of one phase.
struct PhasePixels {
  Layout output;  // Without the channels, from `output_offset` on.
  int64_t output_offset = 0;
  Sizes first_inputs;  // What the first pixel's first tap reads, which may lie outside.

  PhasePixels(const Problem& problem, const PhaseTaps& taps)
      : output(problem.output().layout.WithoutAxis(1)) {
    for (size_t axis = 0; axis < taps.last.size(); ++axis) {
      const int64_t stride = problem.attributes.GetInts("strides")[axis];
      const int64_t reach = taps.last[axis] * problem.attributes.GetInts("dilations")[axis];
      const int64_t pad = problem.input(Transposed::kPads).values[axis];
      const int64_t first = ((taps.remainders[axis] - pad % stride) % stride + stride) % stride;
      int64_t& size = output.shape[axis + 1];
      size = CeilDivide(std::max<int64_t>(size - first, 0), stride);
      output_offset += first * output.strides[axis + 1];
      output.strides[axis + 1] *= stride;
      first_inputs.push_back(CheckedAdd(pad, first - reach) / stride);
    }
  }
};

using PhaseRun = std::function<void(const Arguments&, const float* input, const float* weights)>;

PhaseRun DepthwisePhase(const Problem& problem, const PhaseTaps& taps, const PhasePixels& pixels) {
  const Layout& input = problem.input(Transposed::kInput).layout;
  const auto sliding = [&](size_t axis) {
    return SlidingAxis{input.shape[axis + 2],   pixels.output.shape[axis + 1],
                       taps.layout.shape[axis], 1,
                       taps.pixel_steps[axis],  -pixels.first_inputs[axis]};
  };
  const bool has_rows = input.rank() == 4;
  DepthwiseBlock whole{};
  whole.down = has_rows ? sliding(0) : DepthwiseConv::kNoAxis;
  whole.across = sliding(has_rows ? 1 : 0);
  whole.channels = input.shape[1];
  whole.input_pitch = input.PixelPitch();
  whole.output_pitch = pixels.output.strides.back();
  whole.output_row_pitch = pixels.output.strides[1];
  const DepthwiseConv conv(whole, input.shape[0], pixels.output.strides[0],
                           Activation(problem.attributes), problem.threads);
  return [conv, offset = pixels.output_offset](const Arguments& arguments, const float* source,
                                               const float* weights) {
    conv.Run({source, weights, arguments.input<float>(Transposed::kBias), nullptr,
              arguments.output<float>() + offset});
  };
}

// `source` is the padded input, in which the input starts at `before`.
PhaseRun GemmPhase(const Problem& problem, const PhaseTaps& taps, const PhasePixels& pixels,
                   const Layout& source, const Sizes& before, int64_t group_floats) {
  const int64_t groups = problem.attributes.GetInt("groups");
  const int64_t group_inputs = source.shape[1] / groups;
  const int64_t group_outputs = problem.output().shape()[1] / groups;
  Layout window = taps.layout;
  int64_t start = 0;
  for (size_t axis = 0; axis < window.rank() && taps.layout.count() > 0; ++axis) {
    window.strides[axis] = taps.pixel_steps[axis] * source.strides[axis + 2];
    start += (pixels.first_inputs[axis] + before[axis]) * source.strides[axis + 2];
  }
  Layout rows{pixels.output.shape, source.WithoutAxis(1).strides};
  if (taps.layout.count() == 0) rows = Layout{}.BroadcastTo(rows.shape);
  const auto per_group = [&](int64_t step) { return Layout{{groups}, {step}}; };
  const Gemm gemm({.rows = rows,
                   .segments = SegmentsOfTaps(window, group_inputs),
                   .columns = group_outputs,
                   .output_pitch = pixels.output.strides.back(),
                   .residual_pitch = 0,
                   .batch = {.a = per_group(group_inputs),
                             .b = per_group(group_floats),
                             .output = per_group(group_outputs),
                             .residual = per_group(0),
                             .bias_step = group_outputs,
                             .shares_rows = true},
                   .output_runs = pixels.output.Axes(0, pixels.output.rank() - 1)},
                  Activation(problem.attributes), problem.threads);
  return [gemm, start, offset = pixels.output_offset](const Arguments& arguments,
                                                      const float* input, const float* weights) {
    gemm.Run({input + start, weights, arguments.input<float>(Transposed::kBias), nullptr,
              arguments.output<float>() + offset, nullptr});
  };
}

// The zeros that the phases read before and after each axis of the input.
std::pair<Sizes, Sizes> PaddingOfPhases(const Problem& problem, const PhaseWeights& weights) {
  const Layout image = ops::SpatialAxes(problem.input(Transposed::kInput).layout);
  Sizes before(image.rank(), 0);
  Sizes after(image.rank(), 0);
  for (const PhaseTaps& taps : weights.phases()) {
    const PhasePixels pixels(problem, taps);
    if (taps.layout.count() == 0 || pixels.output.count() == 0) continue;
    for (size_t axis = 0; axis < image.rank(); ++axis) {
      const int64_t end =
          CheckedAdd(CheckedAdd(pixels.first_inputs[axis], pixels.output.shape[axis + 1]),
                     CheckedMultiply(taps.layout.shape[axis] - 1, taps.pixel_steps[axis]));
      before[axis] = std::max(before[axis], -pixels.first_inputs[axis]);
      after[axis] = std::max(after[axis], end - image.shape[axis]);
    }
  }
  return {before, after};
}

PreparedKernel PrepareConvTranspose(bool is_depthwise, const Problem& problem) {
  const ops::Operand& input = problem.input(Transposed::kInput);
  const ops::Operand& weight = problem.input(Transposed::kWeight);
  const PhaseWeights weights(weight.layout, problem.attributes, is_depthwise);
  const auto [before, after] = PaddingOfPhases(problem, weights);
  const Sizes none(before.size(), 0);
  std::optional<PaddedInput> padded;
  if (!is_depthwise && (before != none || after != none || input.strides()[1] != 1))
    padded.emplace(input, before, after, problem.threads);
  const Layout& source = padded ? padded->layout() : input.layout;

  std::vector<std::pair<PhaseRun, int64_t>> phases;
  for (size_t index = 0; index < weights.phases().size(); ++index) {
    const PhaseTaps& taps = weights.phases()[index];
    const PhasePixels pixels(problem, taps);
    if (pixels.output.count() == 0) continue;
    phases.emplace_back(is_depthwise ? DepthwisePhase(problem, taps, pixels)
                                     : GemmPhase(problem, taps, pixels, source, before,
                                                 weights.PackerOf(taps).group_floats()),
                        weights.StartOf(index));
  }
  // The workspace holds the weights if they arrive unpacked, then the padded input.
  const int64_t weight_floats = weight.packed ? 0 : weights.floats();
  const auto run = [=, is_packed = weight.packed](const Arguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    const auto* filters = arguments.input<float>(Transposed::kWeight);
    const auto* pixels = arguments.input<float>(Transposed::kInput);
    if (!is_packed) weights.Pack(filters, workspace);
    if (padded) padded->Fill(pixels, workspace + weight_floats);
    for (const auto& [phase, start] : phases) {
      phase(arguments, padded ? workspace + weight_floats : pixels,
            (is_packed ? filters : workspace) + start);
    }
  };
  return {run, FloatBytes(weight_floats + (padded ? source.count() : 0))};
}

Support SupportsConvTranspose(bool is_depthwise, const Signature& signature) {
  const ops::Attributes& attributes = signature.attributes;
  const std::optional<ops::Dims>& weight = signature.inputs[Transposed::kWeight].value().shape;
  const ops::Ints& strides = attributes.GetInts("strides");
  if (!weight || !signature.outputs[0].shape ||
      std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies<double>()) >
          kMaxPhases) {
    return Support::Decline("needs a known rank and moderate strides");
  }
  const int64_t groups = attributes.GetInt("groups");
  const ops::Dim& group_outputs = (*weight)[1];
  if (is_depthwise &&
      (groups == 1 || weight->size() > 4 || !((*weight)[0] == groups && group_outputs == 1))) {
    return Support::Decline("needs one filter per channel, over one or two axes");
  }
  // One product for all the taps then fills the lanes better.
  if (!is_depthwise && group_outputs.is_number() &&
      2 * group_outputs.number() <= Simd().gemm->lanes)
    return Support::Decline("has too few output channels");
  const auto pack = [is_depthwise, attributes](const ops::Tensor& tensor) {
    const PhaseWeights weights(Layout::Of(tensor), attributes, is_depthwise);
    rt::Buffer packed(FloatBytes(weights.floats()));
    weights.Pack(static_cast<const float*>(tensor.data()), AsFloats(packed));
    return packed;
  };
  const std::string kind = Format("conv_transpose.{}.{}.{}.{}", is_depthwise, groups,
                                  ListText(strides), ListText(attributes.GetInts("dilations")));
  return {.inputs = {is_depthwise ? Access::kChannelsLast : Access::kAnyStrides,
                     Access::kAnyStrides, Access::kDense},
          .outputs = {Access::kChannelsLast},
          .packings = {{Transposed::kWeight, PanelFormat(kind), pack}}};
}

}  // namespace

void AddConvTranspose(KernelList& list) {
  for (const bool is_depthwise : {false, true}) {
    list.AddWidening(Transposed::kName, is_depthwise ? "depthwise" : "gemm",
                     std::bind_front(SupportsConvTranspose, is_depthwise),
                     std::bind_front(PrepareConvTranspose, is_depthwise));
  }
}

}  // namespace infini::cpu
