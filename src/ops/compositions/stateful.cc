// The layers that carry a state along each sequence.
#include "infini/ops/schemas/serving.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

// `state` and `final_state` are the names of those arguments.
void RunStateful(Composer& call, std::string_view op, const Expression& input, const char* state,
                 const char* final_state, const Expressions& own, const Attributes& attributes) {
  if (call.Has("final_state_indices") == call.Has(final_state))
    Fail(Error::Kind::kArgument, "give either {} or final_state_indices", final_state);
  Expressions inputs = {input, call.Input(state), call.Input("cu_seqlens"),
                        call.Input("initial_state_indices"), call.Input("final_state_indices")};
  inputs.insert(inputs.end(), own.begin(), own.end());
  const Expression target = call.Input(call.Has(final_state) ? final_state : state);
  call.Write("out", call.ApplyAndUpdate(op, inputs, attributes, target));
}

void CausalConv1d(Composer& call) {
  const Expression weight =
      Shaped(call.Input("weight"), "weight", {-1, 1, -1}, "[channels, 1, taps]");
  RunStateful(call, schema::CausalConv::kName, call.Input("input"), "conv_state",
              "final_conv_state", {Picked(weight, 1, 0), call.Input("bias")}, {});
}

void GatedDeltaRule(Composer& call) {
  RunStateful(call, schema::GatedDeltaRule::kName, call.Input("v"), "initial_state", "final_state",
              {call.Input("q"), call.Input("k"), call.Input("g"), call.Input("beta")},
              {{"normalize", call.Flag("use_qk_l2norm")}});
}

constexpr const char* kSequences =
    " Each row of the batch is a sequence, or cu_seqlens cuts a batch of 1 into several. "
    "initial_state_indices picks their states from a pool. The final states go back into that at "
    "final_state_indices, or else into the tensor for them, which may be the initial one.";

}  // namespace

void DeclareStatefulLayers(Functions& functions) {
  Publish(
      functions, "causal_conv1d", schema::CausalConv::kName,
      Format("A depthwise convolution of input [batch, length, channels] with weight [channels, "
             "1, K], over each token and the K - 1 before it. A state [channels, K - 1] is the "
             "last inputs.{}",
             kSequences),
      "input, weight, bias?, inout conv_state, inout final_conv_state?, cu_seqlens?, "
      "initial_state_indices?, final_state_indices?, out out",
      CausalConv1d);
  Publish(
      functions, "gated_delta_rule", schema::GatedDeltaRule::kName,
      Format("Linear attention for q and k [batch, length, key heads, D], v [batch, length, "
             "heads, E], and g and beta [batch, length, heads]. With a state S [heads, E, D], a "
             "token does S *= exp(g) and S += beta * (v - S @ k) @ k.T, and gives S @ q / "
             "sqrt(D). use_qk_l2norm first divides q and k by sqrt(sum of squares + 1e-6).{}",
             kSequences),
      "q, k, v, g, beta, inout initial_state, inout final_state?, cu_seqlens?, "
      "initial_state_indices?, final_state_indices?, bool use_qk_l2norm=False, out out",
      GatedDeltaRule);
}

}  // namespace infini::ops::compositions
