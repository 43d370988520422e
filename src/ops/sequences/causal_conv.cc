// A depthwise convolution along each sequence, which carries its last inputs as a state.
#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"
#include "ops/sequences/stateful_layer.h"

namespace infini::ops {
namespace {

using schema::CausalConv;

void CausalConvType(Inference& inference) {
  StatefulType(inference);
  RequireSameType(inference, CausalConv::kInput, CausalConv::kWeight);
  if (inference.has_input(CausalConv::kBias))
    RequireSameType(inference, CausalConv::kInput, CausalConv::kBias);
}

void CausalConvShape(Inference& inference) {
  RequireRank(inference, CausalConv::kInput, 3, "[batch, length, channels]");
  RequireRank(inference, CausalConv::kWeight, 2, "[channels, taps]");
  const Dim& channels = inference.shape(CausalConv::kInput)[2];
  const Dim& taps = inference.shape(CausalConv::kWeight)[1];
  if (taps == 0) Fail("{} has no taps", inference.name(CausalConv::kWeight));
  RequireShapeBeside(inference, CausalConv::kWeight, {channels, taps});
  RequireShapeBeside(inference, CausalConv::kBias, {channels});
  StatefulShape(inference, {channels, taps - 1});
}

void ConvolveChannel(const StatefulSequences& layer, const Arguments& arguments,
                     const StatefulSequences::Sequence& sequence, int64_t channel) {
  const int64_t kept = layer.final_states.shape()[2];
  // The state stands before the sequence's first token.
  const auto input_at = [&](int64_t token) {
    if (token >= sequence.begin)
      return layer.Read(arguments, CausalConv::kInput, {sequence.batch, token, channel});
    return layer.Read(arguments, CausalConv::kStates,
                      {sequence.source, channel, token - sequence.begin + kept});
  };
  for (int64_t token = sequence.begin; token < sequence.end; ++token) {
    double sum =
        layer.inputs[CausalConv::kBias] ? layer.Read(arguments, CausalConv::kBias, {channel}) : 0;
    for (int64_t tap = 0; tap <= kept; ++tap) {
      sum +=
          layer.Read(arguments, CausalConv::kWeight, {channel, tap}) * input_at(token - kept + tap);
    }
    StoreOne(layer.output.dtype, arguments.outputs[0],
             StatefulSequences::OffsetIn(layer.output, {sequence.batch, token, channel}), sum);
  }
  // In place, each reads a later element than it writes.
  for (int64_t index = 0; index < kept; ++index) {
    StoreOne(layer.final_states.dtype, arguments.outputs[1],
             StatefulSequences::OffsetIn(layer.final_states, {sequence.target, channel, index}),
             input_at(sequence.end - kept + index));
  }
}

PreparedKernel PrepareCausalConv(const Problem& problem) {
  return {[layer = StatefulSequences(problem)](const Arguments& arguments) {
    layer.Begin(arguments);
    for (int64_t index = 0; index < layer.sequences; ++index) {
      for (int64_t channel = 0; channel < layer.output.shape()[2]; ++channel) {
        ConvolveChannel(layer, arguments, layer.At(arguments, index), channel);
      }
    }
  }};
}

}  // namespace

void DefineCausalConv(Definitions& definitions) {
  definitions.push_back({
      .name = CausalConv::kName,
      .summary = "A depthwise convolution over each token and those before it.",
      .inputs = CausalConv::Inputs(),
      .outputs = {"out", "final_states"},
      .type_rule = CausalConvType,
      .shape_rule = CausalConvShape,
      .reference = PrepareCausalConv,
      .in_place_inputs = {CausalConv::kStates},
      .is_internal = true,
      .in_place_output = 1,
  });
}

}  // namespace infini::ops
