// The fused operators that ONNX Runtime's tools write into models.
#include <cmath>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Lowering BiasedGelu(const char* op) {
  return [op](OnnxNode& node) { return WithBias(node.Input(0), node.OptionalInput(1)).Apply(op); };
}

Term QuickGelu(OnnxNode& node) {
  const Term x = node.Input(0).Widened();
  return (x * (x * node.Float("alpha", 1.702F)).Apply("sigmoid")).Cast(node.Input(0).dtype());
}

Term FusedMatMul(OnnxNode& node) {
  const auto operand = [&](size_t input, const char* batch_flag, const char* flag) {
    Term x = node.Input(input).Widened();
    const bool moves_batch = node.Flag(batch_flag);
    const bool is_transposed = node.Flag(flag);
    if (x->rank() == 1) return x;
    if (moves_batch) x = x.MoveAxis(0, -2);
    return is_transposed ? x.MoveAxis(-1, -2) : x;
  };
  const Term a = operand(0, "transBatchA", "transA");
  const Term product = MatMul(a, operand(1, "transBatchB", "transB"));
  const double alpha = node.Float("alpha", 1);
  return (alpha != 1 ? product * alpha : product).Cast(node.Input(0).dtype());
}

// Its parameters are alpha and then beta.
Term FusedConv(OnnxNode& node) {
  const Term y = WithBias(Convolve(node, node.Input(0), node.Input(1), node.OptionalInput(2)),
                          node.OptionalInput(3));
  const std::string_view name = node.String("activation", "");
  const std::vector<float> parameters = node.Floats("activation_params");
  if (name.empty()) return y;
  if (name == "Clip" && parameters.size() == 2) return y.Clamp(parameters[0], parameters[1]);
  std::span<const float> alphas = parameters;
  std::span<const float> betas = alphas.subspan(alphas.empty() ? 0 : 1);
  return Activate(name, y, alphas, betas);
}

Term FusedGemm(OnnxNode& node) {
  const std::string_view name = node.String("activation", "");
  const auto parameter = [&](const char* attribute) {
    return std::vector(node.Has(attribute) ? 1 : 0, static_cast<float>(node.Float(attribute, 0)));
  };
  const std::vector<float> alpha = parameter("activation_alpha");
  const std::vector<float> beta =
      parameter(name == "Selu" ? "activation_gamma" : "activation_beta");
  if (name.empty()) return Gemm(node);
  std::span<const float> alphas = alpha;
  std::span<const float> betas = beta;
  return Activate(name, Gemm(node), alphas, betas);
}

Lowering SkipNorm(bool is_simplified) {
  return [is_simplified](OnnxNode& node) -> Outputs {
    const Term sum =
        WithBias(node.Input(0), node.OptionalInput(is_simplified ? 3 : 4)) + node.Input(1);
    const double epsilon = node.Float("epsilon", 1e-12F);
    const Term y = is_simplified
                       ? RmsNorm(sum, node.Input(2), -1, epsilon)
                       : LayerNorm(sum, node.Input(2), node.OptionalInput(3), -1, epsilon);
    if (!node.WantsOutput(1) && !node.WantsOutput(2)) return {y, Term(), Term(), sum};
    const auto [mean, inverse_deviation] =
        NormStatistics(sum.Cast(DataType::kFloat32), -1, epsilon, !is_simplified);
    return {y, mean, inverse_deviation, sum};
  };
}

Outputs EmbedLayerNormalization(OnnxNode& node) {
  node.Ignore("mask_index_type");
  const Term tokens = node.Input(0).WithRank(2, "[batch, length]");
  const Term positions = OrElse(node.OptionalInput(8), Iota(tokens.Size(1)));
  Term sum = node.Input(2).Gather(0, tokens) + node.Input(3).Gather(0, positions);
  if (const Term segments = node.OptionalInput(1)) sum = sum + node.Input(4).Gather(0, segments);
  const Term mask = OrElse(node.OptionalInput(7), tokens.Like(0).Expand({tokens.Shape()}));
  return {LayerNorm(sum, node.Input(5), node.Input(6), -1, node.Float("epsilon", 1e-12F)),
          Equal(mask, 1).Cast(DataType::kInt32).Reduce("reduce_sum", {1}, false), sum};
}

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

Outputs ProjectAndAttend(OnnxNode& node) {
  const Term projected = WithBias(MatMul(node.Input(0), node.Input(1)), node.OptionalInput(2));
  return AttendProjected(node, projected, node.OptionalInput(3), node.OptionalInput(4),
                         node.OptionalInput(5));
}

// The query, the key and the value by heads, from any of their packed forms.
Terms UnpackHeads(OnnxNode& node) {
  const int64_t heads = node.PositiveInt("num_heads");
  Terms parts = {node.Input(0), node.OptionalInput(1), node.OptionalInput(2)};
  const size_t first_packed = parts[1] == nullptr ? 0 : 1;
  if (parts[2] == nullptr) {
    const Term packed = parts[first_packed].WithRank(5, "[batch, length, heads, parts, size]");
    for (size_t index = first_packed; index < 3; ++index) {
      const Term part = packed.Part(3, static_cast<int64_t>(index - first_packed),
                                    static_cast<int64_t>(3 - first_packed));
      parts[index] = part.Reshape({part.Shape(0, 2), part.Size(4) * heads});
    }
  } else if (parts[1] == nullptr) {
    Fail("input 1 is missing");
  }
  const Term bias = node.OptionalInput(3);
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

Outputs MultiHeadAttention(OnnxNode& node) {
  Terms parts = UnpackHeads(node);
  const Term new_keys = parts[1].Size(2);
  if (const Term past_key = node.OptionalInput(6)) {
    parts[1] = Concat({past_key, parts[1]}, 2);
    parts[2] = Concat({node.Input(7), parts[2]}, 2);
  }
  return {AttendWithMask(node, parts, parts[1].Size(2) - new_keys, node.OptionalInput(4),
                         node.OptionalInput(5)),
          parts[1], parts[2]};
}

// In float64, since the squares cancel for points that are close.
Term CDist(OnnxNode& node) {
  const auto points = [&](size_t input) {
    return node.Input(input).WithRank(2, "[points, features]").Cast(DataType::kFloat64);
  };
  const Term a = points(0);
  const Term b = points(1);
  const Term squares =
      Max((a * a).Reduce("reduce_sum", {1}, true) - MatMul(a, b.Transpose({1, 0})) * 2 +
              (b * b).Reduce("reduce_sum", {1}, false),
          0);
  const bool takes_root = node.Choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean";
  return (takes_root ? squares.Apply("sqrt") : squares).Cast(node.Input(0).dtype());
}

// For an operator that the standard has taken over.
Lowering AsStandard(const char* op_type) {
  return [op_type](OnnxNode& node) { return AllLowerings().at(op_type)(node); };
}

}  // namespace

Outputs AttendProjected(OnnxNode& node, Term projected, Term mask, Term past, Term bias) {
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.Flag(name)) Fail(Error::Kind::kNotSupported, "{} is not supported", name);
  }
  node.Ignore("rotary_embedding_dim");
  const int64_t heads = node.PositiveInt("num_heads");
  const Term sizes =
      node.Has("qkv_hidden_sizes") ? node.List(PiecesOf(node.Ints("qkv_hidden_sizes"))) : Term();
  Terms parts;
  for (int64_t index = 0; index < 3; ++index) {
    const Term own = SplitHeads(
        projected.With("split_part", {sizes}, {{"axis", -1}, {"part", index}, {"parts", 3}}),
        heads);
    parts.push_back(past != nullptr && index > 0 ? Concat({past.At(0, index - 1), own}, 2) : own);
  }
  const Term y = AttendWithMask(node, parts, parts[1].Size(2) - parts[0].Size(2), mask, bias);
  if (!node.WantsOutput(1)) return y;
  return {y, Concat({parts[1].Unsqueeze({0}), parts[2].Unsqueeze({0})}, 0)};
}

void AddMicrosoftLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.Attention", ProjectAndAttend},
      {"com.microsoft.BiasGelu", BiasedGelu("gelu")},
      {"com.microsoft.CDist", CDist},
      {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization},
      {"com.microsoft.FastGelu", BiasedGelu("gelu_tanh")},
      {"com.microsoft.FusedConv", FusedConv},
      {"com.microsoft.FusedGemm", FusedGemm},
      {"com.microsoft.FusedMatMul", FusedMatMul},
      {"com.microsoft.Gelu", As("gelu")},
      {"com.microsoft.GridSample", AsStandard("GridSample")},
      {"com.microsoft.Inverse", As("inverse")},
      {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
      {"com.microsoft.QuickGelu", QuickGelu},
      {"com.microsoft.SkipLayerNormalization", SkipNorm(false)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNorm(true)},
      {"com.microsoft.Trilu", AsStandard("Trilu")},
  });
}

}  // namespace infini::engine::onnx
