// Attention and what goes with it, in the standard domain.
#include <array>
#include <cmath>
#include <tuple>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// What is added to the scores, or null. `keys` counts the past ones too.
Term AttentionBias(OnnxNode& node, Term query, Term keys, Term past) {
  const DataType dtype = query.dtype();
  Term bias;
  const auto add = [&](Term more) { bias = bias != nullptr ? bias + more : more; };
  if (const Term mask = node.OptionalInput(3)) {
    bias = mask.dtype() == DataType::kBool ? BiasOf(mask, -HUGE_VAL, dtype) : mask.Cast(dtype);
    if (node.opset() >= 24 && bias->rank() != 0) {
      const Term missing = keys - bias.Size(-1);
      if (ScalarOf(missing) != 0) bias = bias.Pad({-1}, {0, Max(missing, 0)}, -HUGE_VAL);
    }
  }
  if (node.Flag("is_causal")) add(CausalBias(query.Size(2), keys, past, dtype));
  if (const Term lengths = node.OptionalInput(6)) {
    add(BiasOf(Iota(keys) < lengths.Reshape({query.Size(0), 1, 1, 1}), -HUGE_VAL, dtype));
  }
  return bias;
}

Outputs Attention(OnnxNode& node) {
  const DataType dtype = node.Input(0).dtype();
  const bool is_packed =
      node.Input(0)->rank() ? node.Input(0).Rank() == 3 : node.Has("q_num_heads");
  const auto by_heads = [&](size_t input, const char* heads) {
    if (is_packed) return SplitHeads(node.Input(input), node.PositiveInt(heads));
    node.Ignore(heads);
    return node.Input(input).WithRank(4, kByHeads);
  };
  const auto with_past = [&](size_t input, size_t past_input) {
    const Term past = node.OptionalInput(past_input);
    const Term own = by_heads(input, "kv_num_heads");
    return past != nullptr ? Concat({past.WithRank(4, kByHeads), own}, 2) : own;
  };
  const Term query = by_heads(0, "q_num_heads").Widened();
  const Term key = with_past(1, 4);
  const Term value = with_past(2, 5);
  const Term past = node.OptionalInput(4) != nullptr ? node.Input(4).Size(2) : node.List({0});
  const Term bias = AttentionBias(node, query, key.Size(2), past);

  Term y;
  Term scores;
  if (node.WantsOutput(3) || node.Float("softcap", 0) > 0 ||
      node.Type("softmax_precision", dtype) == DataType::kFloat64) {
    std::tie(y, scores) = AttendInSteps(node, query, key.Widened(), value.Cast(query.dtype()), bias,
                                        node.Float("scale", NAN));
    scores = scores.Cast(dtype);
  } else {
    node.Ignore("qk_matmul_output_mode");
    y = query.With("attention", {key.Widened(), value.Cast(query.dtype()), bias},
                   {{"scale", node.Float("scale", NAN)}});
  }
  return {(is_packed ? MergeHeads(y) : y).Cast(dtype), key, value, scores};
}

Term RotaryEmbedding(OnnxNode& node) {
  const Term input = node.Input(0);
  const bool is_packed = input->rank() ? input.Rank() == 3 : node.Has("num_heads");
  node.Ignore("num_heads");
  const Term x =
      is_packed ? SplitHeads(input, node.PositiveInt("num_heads")) : input.WithRank(4, kByHeads);
  const bool is_partial = node.Int("rotary_embedding_dim", 0) != 0;
  const Term size = is_partial ? node.List({node.PositiveInt("rotary_embedding_dim")}) : x.Size(3);
  Rotation rotation{node.OptionalInput(3), node.Input(1), node.Input(2), node.Flag("interleaved")};
  if (rotation.positions == nullptr) {
    const Term cos = rotation.cos.WithRank(3, "[batch, length, size / 2]");
    rotation.positions = Iota(cos.Count(0, 2)).Reshape({cos.Shape(0, 2)});
    rotation.sin = rotation.sin.WithShape({cos.Shape()}, "sin_cache");
    for (Term* table : {&rotation.cos, &rotation.sin}) {
      *table = table->Reshape({cos.Count(0, 2), cos.Size(2)});
    }
  }
  const Term y = Rotate(x, size, rotation);
  return is_packed ? MergeHeads(y) : y;
}

}  // namespace

std::pair<Term, Term> AttendInSteps(OnnxNode& node, Term query, Term key, Term value, Term bias,
                                    double given_scale) {
  // The query heads that share a key head count as one longer sequence.
  const auto by_key_head = [&](Term x) {
    return x.Reshape({x.Size(0), key.Size(1), x.Size(1) / key.Size(1) * x.Size(2), x.Size(3)});
  };
  const auto by_query_head = [&](Term x) { return x.Reshape({query.Shape(0, 3), x.Size(3)}); };
  const Term scale = !std::isnan(given_scale) ? query.Like(given_scale)
                                              : 1 / query.Size(3).Cast(query.dtype()).Apply("sqrt");
  const Term scores =
      by_query_head(MatMul(by_key_head(query * scale), key.Transpose({0, 1, 3, 2})));
  const double cap = node.Float("softcap", 0);
  const Term capped = cap > 0 ? (scores / cap).Apply("tanh") * cap : scores;
  const Term biased = bias != nullptr ? capped + bias : capped;
  const bool is_double = node.Type("softmax_precision", query.dtype()) == DataType::kFloat64;
  const Term weights =
      (is_double ? biased.Cast(DataType::kFloat64) : biased).Apply("softmax").Cast(query.dtype());
  const int64_t mode = node.Int("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) Fail("qk_matmul_output_mode must be from 0 to 3, but is {}", mode);
  return {by_query_head(MatMul(by_key_head(weights), value)),
          std::array{scores, capped, biased, weights}[mode]};
}

Term SplitHeads(Term x, int64_t heads) {
  x = x.WithRank(3, "[batch, length, heads * size]");
  return x.Reshape({x.Shape(0, 2), heads, x.Size(2) / heads}).Transpose({0, 2, 1, 3});
}

Term MergeHeads(Term x) {
  return x.Transpose({0, 2, 1, 3}).Reshape({x.Size(0), x.Size(2), x.Size(1) * x.Size(3)});
}

Term Rotate(Term x, Term size, const Rotation& rotation) {
  const Term by_token = x.Transpose({0, 2, 1, 3});
  const auto turn = [&](Term part) {
    return part.With("rope", {rotation.positions, rotation.cos, rotation.sin},
                     {{"interleaved", rotation.is_interleaved}});
  };
  const bool is_whole = ScalarOf(size - x.Size(3)) == 0;
  const Term y = is_whole ? turn(by_token)
                          : Concat({turn(by_token.Slice(3, 0, size)), by_token.Slice(3, size)}, 3);
  return y.Transpose({0, 2, 1, 3});
}

Term CausalBias(Term queries, Term keys, Term past, DataType dtype) {
  return BiasOf(Iota(keys) <= (Iota(queries) + past).Unsqueeze({1}), -HUGE_VAL, dtype);
}

Term BiasOf(Term is_kept, double hidden, DataType dtype) {
  return Where(is_kept, Term(is_kept.graph().Scalar(dtype, 0)), hidden);
}

void AddAttentionLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Attention", Attention},
      {"RotaryEmbedding", RotaryEmbedding},
  });
}

}  // namespace infini::engine::onnx
