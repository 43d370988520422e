// ONNX Runtime's fused attention for encoders, and for decoders with a key head per query head.
#include <cmath>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// Which keys count, as [batch, 1, 1 or queries, keys]. A list holds where the keys of each entry
// end, and then maybe where they begin. One of 3 * batch + 2 numbers goes on with offsets instead,
// which only serve kernels that pack the entries.
Term KeptKeys(Term mask, Term batch, Term keys) {
  if (mask.Rank() == 2) return (mask > 0).Unsqueeze({1, 2});
  if (mask.Rank() == 3) return (mask > 0).Unsqueeze({1});
  const Term list = mask.WithRank(1, "a mask of 1 to 3 axes").Cast(DataType::kInt64);
  const Term bounds =
      list.Slice(0, 0, Where(Equal(list.Size(0), batch * 3 + 2), batch, list.Size(0)));
  const Term both = bounds.Pad({0}, {0, Where(Equal(bounds.Size(0), batch), batch, 0)})
                        .Reshape({2, batch, 1, 1, 1});
  return And(Iota(keys) < both.At(0, 0), Iota(keys) >= both.At(0, 1));
}

// The key and the value include `past` earlier entries. The mask and the bias may be null.
Term AttendWithMask(OnnxNode& node, const Terms& query_key_value, Term past, Term mask, Term bias) {
  const Term query = query_key_value[0].Widened();
  const Term keys = query_key_value[1].Size(2);
  if (bias != nullptr) bias = bias.Widened();
  const double hidden = node.Float("mask_filter_value", -10000);
  if (mask != nullptr)
    bias = WithBias(BiasOf(KeptKeys(mask, query.Size(0), keys), hidden, query.dtype()), bias);
  const SeenKeys seen =
      node.Flag("unidirectional") ? CausalKeys(query.Size(2), keys, past) : SeenKeys{};
  const double scale = node.Float("scale", 0);
  const Term y = Attend({query, query_key_value[1].Widened(), query_key_value[2].Widened(), bias,
                         seen, scale != 0 ? scale : NAN});
  return MergeHeads(y).Cast(query_key_value[0].dtype());
}

// The keys or the values: what the node gives as present, and the part that is attended to.
struct Cache {
  Term present;
  Term used;
};

// With `past_length`, the past is a buffer of fixed size, of which only so many entries count.
Cache Extended(Term past, Term added, Term past_length) {
  if (past == nullptr) return {added, added};
  if (past_length == nullptr) {
    const Term all = Concat({past, added}, 2);
    return {all, all};
  }
  const Term start = past_length.Reshape({1}).UpTo(past.Size(2) - added.Size(2), "the past length");
  const Term length = start + added.Size(2);
  const Term present = past.With("extend_cache", {added, start.Expand({added.Size(0)}), length});
  return {present, present.Slice(2, 0, length)};
}

// In a beam search, `sources` is [batch, beams, capacity]: the beam that holds each past entry.
Term FromSourceBeams(Term cache, Term sources, Term past_length) {
  const Term beams = sources.WithRank(3, "[batch, beams, capacity]").Size(1);
  const Term own = Iota(cache.Size(0)).Unsqueeze({1});
  const Term past = sources.Slice(2, 0, past_length)
                        .Reshape({cache.Size(0), past_length})
                        .UpTo(beams - 1, "cache_indirection");
  const Term rows =
      Concat({own / beams * beams + past, own.Expand({cache.Size(2) - past_length})}, 1);
  return cache.With("gather_elements", {rows.Unsqueeze({1, 3}).Expand({cache.Shape()})},
                    {{"axis", 0}});
}

// The query, the key and the value by heads, from any of their packed forms.
Terms UnpackHeads(OnnxNode& node, Term bias) {
  const int64_t heads = node.PositiveInt("num_heads");
  Terms parts = {node.Input(0), node.OptionalInput(1), node.OptionalInput(2)};
  const size_t first_packed = parts[1] == nullptr ? 0 : 1;
  if (parts[1] == nullptr && parts[2] == nullptr && parts[0]->rank() == 3) {
    parts = {parts[0].Part(2, 0, 3), parts[0].Part(2, 1, 3), parts[0].Part(2, 2, 3)};
  } else if (parts[2] == nullptr) {
    const Term packed = parts[first_packed].WithRank(5, "[batch, length, heads, parts, size]");
    for (size_t index = first_packed; index < 3; ++index) {
      const Term part = packed.Part(3, static_cast<int64_t>(index - first_packed),
                                    static_cast<int64_t>(3 - first_packed));
      parts[index] = part.Reshape({part.Shape(0, 2), part.Size(4) * heads});
    }
  } else if (parts[1] == nullptr) {
    Fail("input 1 is missing");
  }
  const Term width = parts[0].Size(-1);
  for (int64_t index = 0; index < 3; ++index) {
    Term& part = parts[index];
    if (index > 0 && part->rank() == 4) continue;  // It has its bias already.
    if (bias != nullptr)
      part = part + bias.Slice(0, width * index, index < 2 ? width * (index + 1) : bias.Size(0));
    part = SplitHeads(part, heads);
  }
  return parts;
}

// Where the two forms of multi-head attention differ. Each may be null.
struct HeadInputs {
  Term bias;
  Term mask;
  Term score_bias;
  Term past_key;
  Term past_value;
  Term past_length;
  Term sources;
};

Outputs AttendByHeads(OnnxNode& node, const HeadInputs& inputs) {
  if ((inputs.past_key == nullptr) != (inputs.past_value == nullptr))
    Fail("it needs both the past keys and the past values, or neither");
  const Terms parts = UnpackHeads(node, inputs.bias);
  Cache keys = Extended(inputs.past_key, parts[1], inputs.past_length);
  Cache values = Extended(inputs.past_value, parts[2], inputs.past_length);
  const Term length = keys.used.Size(2);
  const Term past = length - parts[1].Size(2);
  if (inputs.sources != nullptr && inputs.past_key != nullptr) {
    keys.used = FromSourceBeams(keys.used, inputs.sources, past);
    values.used = FromSourceBeams(values.used, inputs.sources, past);
  }
  return {AttendWithMask(node, {parts[0], keys.used, values.used}, past, inputs.mask,
                         inputs.score_bias),
          keys.present, values.present};
}

Outputs MultiHeadAttention(OnnxNode& node) {
  return AttendByHeads(node, {.bias = node.OptionalInput(3),
                              .mask = node.OptionalInput(4),
                              .score_bias = node.OptionalInput(5),
                              .past_key = node.OptionalInput(6),
                              .past_value = node.OptionalInput(7),
                              .past_length = node.OptionalInput(8),
                              .sources = node.OptionalInput(9)});
}

Outputs DecoderMaskedMultiHeadAttention(OnnxNode& node) {
  node.Ignore("output_qk");                  // Reading that output is refused.
  node.Ignore("past_present_share_buffer");  // The past length tells.
  HeadInputs inputs{.bias = node.OptionalInput(10),
                    .mask = node.OptionalInput(3),
                    .score_bias = node.OptionalInput(4),
                    .past_key = node.OptionalInput(5),
                    .past_value = node.OptionalInput(6),
                    .past_length = node.OptionalInput(7),
                    .sources = node.OptionalInput(9)};
  return AttendByHeads(node, inputs);
}

Outputs ProjectAndAttend(OnnxNode& node) {
  const Term projected = WithBias(MatMul(node.Input(0), node.Input(1)), node.OptionalInput(2));
  return AttendProjected(node, projected, node.OptionalInput(3), node.OptionalInput(4),
                         node.OptionalInput(5), node.OptionalInput(6));
}

}  // namespace

Outputs AttendProjected(OnnxNode& node, Term projected, Term mask, Term past, Term bias,
                        Term past_length) {
  node.RequireDefault("do_rotary", 0);
  node.Ignore("rotary_embedding_dim");
  if (!node.Flag("past_present_share_buffer")) {
    past_length = nullptr;
  } else if (past != nullptr && past_length == nullptr) {
    Fail("with past_present_share_buffer, it needs past_sequence_length");
  }
  const int64_t heads = node.PositiveInt("num_heads");
  const Term sizes =
      node.Has("qkv_hidden_sizes") ? node.List(PiecesOf(node.Ints("qkv_hidden_sizes"))) : Term();
  const auto part = [&](int64_t index) {
    return SplitHeads(
        projected.With("split_part", {sizes}, {{"axis", -1}, {"part", index}, {"parts", 3}}),
        heads);
  };
  const auto cache = [&](int64_t index) {
    return Extended(past != nullptr ? past.At(0, index) : past, part(index + 1), past_length);
  };
  const Term query = part(0);
  const Cache keys = cache(0);
  const Cache values = cache(1);
  const Term y = AttendWithMask(node, {query, keys.used, values.used},
                                keys.used.Size(2) - query.Size(2), mask, bias);
  if (!node.WantsOutput(1)) return y;
  return {y, Concat({keys.present.Unsqueeze({0}), values.present.Unsqueeze({0})}, 0)};
}

void AddMicrosoftAttentionLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.Attention", ProjectAndAttend},
      {"com.microsoft.DecoderMaskedMultiHeadAttention", DecoderMaskedMultiHeadAttention},
      {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
  });
}

}  // namespace infini::engine::onnx
