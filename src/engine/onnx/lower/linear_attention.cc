// LinearAttention: the recurrence as ONNX states it, as a loop over the tokens.
#include "engine/graph/sequences.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// Each is [batch, heads, length, ...], with one head per state.
struct LinearInputs {
  Term query;  // [batch, heads, length, queries per state, key size]
  Term key;    // Columns.
  Term value;  // Rows.
  Term decay;  // Columns of factors, or null.
  Term rate;   // Or null.
};

// An input that some update rules need, and the others must not have.
Term InputOfRule(OnnxNode& node, size_t input, const char* name, bool is_needed) {
  if (is_needed) return node.Input(input);
  if (node.OptionalInput(input) != nullptr) Fail("its update_rule takes no {}", name);
  return nullptr;
}

LinearInputs ReadLinearInputs(OnnxNode& node) {
  const int64_t query_heads = node.PositiveInt("q_num_heads");
  const int64_t key_heads = node.PositiveInt("kv_num_heads");
  const bool has_value_heads = node.Int("v_num_heads", 0) != 0;
  const int64_t heads = has_value_heads ? node.PositiveInt("v_num_heads") : key_heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0) {
    Fail("{} query heads and {} value heads must be multiples of kv_num_heads, {}", query_heads,
         heads, key_heads);
  }
  if (has_value_heads && query_heads != key_heads) {
    Fail("with v_num_heads, q_num_heads must be kv_num_heads, {}, but is {}", key_heads,
         query_heads);
  }

  const Term query = SplitHeads(node.Input(0), query_heads).Widened();
  const auto columns = [&](Term x, int64_t count) {
    return SplitHeads(x, count).Cast(query.dtype()).Unsqueeze({4});
  };
  const auto per_state = [&](Term x) {
    return heads == key_heads ? x : x.Gather(1, Iota(node.List({heads})) / (heads / key_heads));
  };
  const Term grouped =
      query.Reshape({query.Size(0), key_heads, query_heads / key_heads, query.Shape(2)});
  LinearInputs inputs{.query = per_state(grouped.Transpose({0, 1, 3, 2, 4})),
                      .key = per_state(columns(node.Input(1), key_heads)),
                      .value = columns(node.Input(2), heads).Transpose({0, 1, 2, 4, 3}),
                      .decay = nullptr,
                      .rate = nullptr};

  const std::string_view rule =
      node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (const Term decay = InputOfRule(node, 4, "decay", rule.starts_with("gated"))) {
    inputs.decay = columns(decay, heads).Apply("exp");
  }
  if (const Term rate = InputOfRule(node, 5, "beta", rule.ends_with("delta"))) {
    inputs.rate = rate.WithRank(3, "[batch, length, heads]")
                      .Cast(query.dtype())
                      .Transpose({0, 2, 1})
                      .Unsqueeze({3, 4});
  }
  return inputs;
}

// The state, [batch, heads, key size, value size], after one more token.
Term NextLinearState(const LinearInputs& inputs, Term step, Term state) {
  const Term key = inputs.key.Gather(2, step);
  Term value = inputs.value.Gather(2, step);
  if (inputs.decay != nullptr) state = state * inputs.decay.Gather(2, step);
  if (inputs.rate != nullptr) {
    value = inputs.rate.Gather(2, step) * (value - MatMul(key.Transpose({0, 1, 3, 2}), state));
  }
  return state + key * value;
}

Outputs LinearAttention(OnnxNode& node) {
  node.Ignore("chunk_size");
  const LinearInputs inputs = ReadLinearInputs(node);
  const Term query = inputs.query;
  const Term length = query.Size(2);
  const Term state_shape = node.List({query.Shape(0, 2), inputs.key.Size(3), inputs.value.Size(4)});
  const Term past = node.OptionalInput(3);
  const Term first = past != nullptr
                         ? past.Cast(query.dtype()).WithShape({state_shape}, "past_state")
                         : query.Like(0).Expand({state_shape});

  const LoopState last =
      AddLoop(node.graph(), length, {nullptr, {first}}, [&](Term step, const LoopState& before) {
        const Term state = NextLinearState(inputs, step, Unwrap(before.carried[0]));
        LoopState after{nullptr, {state}, {MatMul(query.Gather(2, step), state)}};
        if (node.WantsOutput(2)) after.collected.push_back(state);
        return after;
      });

  const double given_scale = node.Float("scale", 0);
  const Term scale = given_scale != 0 ? query.Like(given_scale)
                                      : 1 / query.Size(4).Cast(query.dtype()).Apply("sqrt");
  const Term width = query.Size(1) * query.Size(3) * inputs.value.Size(4);
  const Term y = Stack(last.collected[0]).Reshape({length, query.Size(0), width});
  const DataType state_type = OrElse(past, node.Input(0)).dtype();
  Outputs outputs = {(y.Transpose({1, 0, 2}) * scale).Cast(node.Input(0).dtype()),
                     Unwrap(last.carried[0]).Reshape({state_shape}).Cast(state_type)};
  if (node.WantsOutput(2)) {
    const Term states = Stack(last.collected[1]).Reshape({length, state_shape});
    outputs.push_back(states.MoveAxis(0, 1).Cast(state_type));
  }
  return outputs;
}

}  // namespace

void AddLinearAttentionLowerings(Lowerings& lowerings) {
  lowerings["LinearAttention"] = LinearAttention;
}

}  // namespace infini::engine::onnx
