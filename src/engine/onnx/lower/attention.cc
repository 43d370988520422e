// Attention and what goes with it, in the standard domain.
#include <array>
#include <cmath>
#include <tuple>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// What the mask adds to the scores, or null. `keys` counts the past ones too.
Term AttentionBias(OnnxNode& node, DataType dtype, Term keys) {
  const Term mask = node.OptionalInput(3);
  if (mask == nullptr) return mask;
  const Term bias =
      mask.dtype() == DataType::kBool ? BiasOf(mask, -HUGE_VAL, dtype) : mask.Cast(dtype);
  if (node.opset() < 24 || bias->rank() == 0) return bias;
  const Term missing = keys - bias.Size(-1);
  return ScalarOf(missing) != 0 ? bias.Pad({-1}, {0, Max(missing, 0)}, -HUGE_VAL) : bias;
}

// How many keys a query sees on one side of its own, if that is limited.
std::optional<int64_t> WindowSize(OnnxNode& node, const char* name) {
  constexpr int64_t kBeyondAnyLength = int64_t{1} << 48;
  const int64_t size = node.Int(name, -1);
  if (size < -1) Fail("{} must be -1 or more, but is {}", name, size);
  return size >= 0 && size < kBeyondAnyLength ? std::optional(size) : std::nullopt;
}

// The queries follow the past, or else they are the last of the keys that are not padding.
SeenKeys KeysOfAttention(OnnxNode& node, Term query, Term keys) {
  const Term queries = query.Size(2);
  Term lengths = node.OptionalInput(6);
  if (lengths != nullptr)
    lengths = lengths.UpTo(keys, "nonpad_kv_seqlen").Reshape({query.Size(0), 1, 1, 1});
  Term past = lengths != nullptr ? lengths - queries : node.List({0});
  if (const Term past_key = node.OptionalInput(4)) past = past_key.Size(2);

  const std::optional<int64_t> left = WindowSize(node, "left_window_size");
  std::optional<int64_t> right = WindowSize(node, "right_window_size");
  if (node.Flag("is_causal")) right = 0;
  if (right == 0 && !left && lengths == nullptr) return CausalKeys(queries, keys, past);

  const Term own = Iota(queries).Unsqueeze({1}) + past;
  SeenKeys seen{.first = left ? own - *left : Term(), .end = lengths};
  if (right) seen.end = lengths != nullptr ? Min(own + (*right + 1), lengths) : own + (*right + 1);
  return seen;
}

// With the keys that are not seen at -infinity, whatever their scores were.
Term WithinRanges(Term scores, const SeenKeys& seen) {
  const Term queries = scores.Size(2);
  const Term keys = scores.Size(3);
  Term end = seen.end;
  if (seen.is_causal) {
    const Term diagonal = Iota(queries).Unsqueeze({1}) + (keys - queries + 1);
    end = end != nullptr ? Min(end, diagonal) : diagonal;
  }
  if (seen.first == nullptr && end == nullptr) return scores;
  return Where(IsWithin(Iota(keys), seen.first, end), scores, -HUGE_VAL);
}

// softmax(scores) @ value, as attention whose mask holds the scores. Unlike a product with weights
// of 0, that is not spoilt by a NaN among the values that a query does not see.
Term WeighValues(Term scores, Term value, const SeenKeys& seen) {
  const auto zeros = [](Term x) { return x.Like(0).Expand({x.Shape(0, 3), 1}); };
  return Attend({zeros(scores), zeros(value), value, scores, seen, 1});
}

// x @ y, where the query heads of x that share a head of y count as one longer sequence.
Term ProductByKeyHead(Term x, Term y) {
  const Term joined =
      x.Reshape({x.Size(0), y.Size(1), x.Size(1) / y.Size(1) * x.Size(2), x.Size(3)});
  return MatMul(joined, y).Reshape({x.Shape(0, 3), y.Size(3)});
}

Term ScaledScores(const AttentionInputs& inputs) {
  const Term query = inputs.query;
  const Term scale = !std::isnan(inputs.scale)
                         ? query.Like(inputs.scale)
                         : 1 / query.Size(3).Cast(query.dtype()).Apply("sqrt");
  return ProductByKeyHead(query * scale, inputs.key.Transpose({0, 1, 3, 2}));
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
  const AttentionInputs inputs{query,
                               key.Widened(),
                               value.Cast(query.dtype()),
                               AttentionBias(node, query.dtype(), key.Size(2)),
                               KeysOfAttention(node, query, key.Size(2)),
                               node.Float("scale", NAN)};
  Term y;
  Term scores;
  if (node.WantsOutput(3) || node.Float("softcap", 0) > 0 ||
      node.Type("softmax_precision", dtype) == DataType::kFloat64) {
    std::tie(y, scores) = AttendInSteps(node, inputs);
    scores = scores.Cast(dtype);
  } else {
    node.Ignore("qk_matmul_output_mode");
    y = Attend(inputs);
  }
  return {(is_packed ? MergeHeads(y) : y).Cast(dtype), key, value, scores};
}

// The scores and the weights may each pass through a graph of the node.
Term FlexAttention(OnnxNode& node) {
  const DataType dtype = node.Input(0).dtype();
  const bool is_double = node.Type("softmax_precision", dtype) == DataType::kFloat64;
  const auto operand = [&](size_t input) {
    const Term x = node.Input(input).WithRank(4, kByHeads);
    return is_double ? x.Cast(DataType::kFloat64) : x.Widened();
  };
  const AttentionInputs inputs{operand(0), operand(1), operand(2),
                               nullptr,    {},         node.Float("scale", NAN)};
  if (!node.Has("score_mod") && !node.Has("prob_mod")) return Attend(inputs).Cast(dtype);

  const Term scores = ScaledScores(inputs);
  const DataType precision = node.Type("softmax_precision", scores.dtype());
  const auto modified = [&](const char* name, Term x) {
    if (!node.Has(name)) return x;
    const Terms results = node.Body(name)(node.graph(), {x.Cast(precision)});
    if (results.size() != 1) Fail("{} must have one output", name);
    return results[0].WithShape({x.Shape()}, name).Cast(x.dtype());
  };
  const Term weights = modified("prob_mod", modified("score_mod", scores).Apply("softmax"));
  return ProductByKeyHead(weights, inputs.value).Cast(dtype);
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

SeenKeys CausalKeys(Term queries, Term keys, Term past) {
  if (ScalarOf(keys - queries - past) == 0) return {.is_causal = true};
  return {.end = Iota(queries).Unsqueeze({1}) + (past + 1)};
}

Term Attend(const AttentionInputs& inputs) {
  const auto& [query, key, value, bias, seen, scale] = inputs;
  return query.With("attention", {key, value, bias, seen.first, seen.end},
                    {{"scale", scale}, {"causal", seen.is_causal}});
}

std::pair<Term, Term> AttendInSteps(OnnxNode& node, const AttentionInputs& inputs, Term sinks) {
  const Term query = inputs.query;
  const Term bias = inputs.bias;
  const Term scores = ScaledScores(inputs);
  const double cap = node.Float("softcap", 0);
  const Term capped = cap > 0 ? (scores / cap).Apply("tanh") * cap : scores;
  const Term biased =
      bias != nullptr ? Where(Equal(bias, -HUGE_VAL), -HUGE_VAL, capped + bias) : capped;
  const bool is_double = node.Type("softmax_precision", query.dtype()) == DataType::kFloat64;
  const DataType precision = is_double ? DataType::kFloat64 : query.dtype();
  Term y = WeighValues(biased.Cast(precision), inputs.value.Cast(precision), inputs.seen);

  const int64_t mode = node.Int("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) Fail("qk_matmul_output_mode must be from 0 to 3, but is {}", mode);
  const Term masked = WithinRanges(biased, inputs.seen);
  const Term largest = masked.Reduce("reduce_max", {-1}, true);
  const Term has_no_key = Equal(largest, -HUGE_VAL);
  if (sinks != nullptr) {
    const Term total = (masked - largest).Apply("exp").Reduce("reduce_sum", {-1}, true);
    const Term drained = (sinks.Cast(query.dtype()).Reshape({-1, 1, 1}) - largest).Apply("exp");
    y = Where(has_no_key, 0, y * (total / (total + drained)).Cast(precision));
  }
  const Term weights =
      Where(has_no_key, 0, masked.Cast(precision).Apply("softmax").Cast(query.dtype()));
  return {y.Cast(query.dtype()), std::array{scores, capped, masked, weights}[mode]};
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

Term BiasOf(Term is_kept, double hidden, DataType dtype) {
  return Where(is_kept, Term(is_kept.graph().Scalar(dtype, 0)), hidden);
}

void AddAttentionLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Attention", Attention},
      {"RotaryEmbedding", RotaryEmbedding},
      {"ai.onnx.preview.FlexAttention", FlexAttention},
  });
}

}  // namespace infini::engine::onnx
