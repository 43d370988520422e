// The fused operators that ONNX Runtime's tools write into models.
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

// lookup(input, indices) gives rows of the table at that input, or all of it for null.
Outputs EmbedAndNormalize(OnnxNode& node, Term given_positions,
                          const std::function<Term(size_t, Term)>& lookup) {
  const Term tokens = node.Input(0).WithRank(2, "[batch, length]");
  Term sum = lookup(2, tokens) + lookup(3, OrElse(given_positions, Iota(tokens.Size(1))));
  if (const Term segments = node.OptionalInput(1)) sum = sum + lookup(4, segments);
  const Term mask = OrElse(node.OptionalInput(7), tokens.Like(0).Expand({tokens.Shape()}));
  const double epsilon = node.Float("epsilon", 1e-12F);
  return {LayerNorm(sum, lookup(5, nullptr), lookup(6, nullptr), -1, epsilon),
          Equal(mask, 1).Cast(DataType::kInt32).Reduce("reduce_sum", {1}, false), sum};
}

Term RowsOrAll(Term table, Term indices) {
  return indices != nullptr ? table.Gather(0, indices) : table;
}

Outputs EmbedLayerNormalization(OnnxNode& node) {
  node.Ignore("mask_index_type");
  return EmbedAndNormalize(node, node.OptionalInput(8), [&](size_t input, Term indices) {
    return RowsOrAll(node.Input(input), indices);
  });
}

// The scales of its five tables follow the mask, and then their zero points.
Outputs QuantizedEmbedding(OnnxNode& node) {
  return EmbedAndNormalize(node, nullptr, [&](size_t input, Term indices) {
    return Dequantized(RowsOrAll(node.Input(input), indices), node.Input(input + 6),
                       node.Input(input + 11));
  });
}

Term ExpandDims(OnnxNode& node) {
  return node.Input(0).Unsqueeze({node.Input(1).Cast(DataType::kInt64).Reshape({1})});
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

Outputs MicrosoftCausalConv(OnnxNode& node) {
  node.RequireDefault("ndim", 1);
  for (const char* name : {"channels_last", "state_window"}) {
    node.RequireDefault(name, 0);
  }
  return AsStandard("CausalConvWithState")(node);
}

Outputs MicrosoftLinearAttention(OnnxNode& node) {
  node.RequireDefault("state_window", 0);
  return AsStandard("LinearAttention")(node);
}

}  // namespace

void AddMicrosoftLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.BiasGelu", BiasedGelu("gelu")},
      {"com.microsoft.CDist", CDist},
      {"com.microsoft.CausalConvWithState", MicrosoftCausalConv},
      {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization},
      {"com.microsoft.ExpandDims", ExpandDims},
      {"com.microsoft.FastGelu", BiasedGelu("gelu_tanh")},
      {"com.microsoft.FusedConv", FusedConv},
      {"com.microsoft.FusedGemm", FusedGemm},
      {"com.microsoft.FusedMatMul", FusedMatMul},
      {"com.microsoft.GatherND", AsStandard("GatherND")},
      {"com.microsoft.Gelu", As("gelu")},
      {"com.microsoft.GridSample", AsStandard("GridSample")},
      {"com.microsoft.Inverse", As("inverse")},
      {"com.microsoft.LinearAttention", MicrosoftLinearAttention},
      {"com.microsoft.QEmbedLayerNormalization", QuantizedEmbedding},
      {"com.microsoft.QuickGelu", QuickGelu},
      {"com.microsoft.SkipLayerNormalization", SkipNorm(false)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNorm(true)},
      {"com.microsoft.TransposeMatMul", FusedMatMul},
      {"com.microsoft.Trilu", AsStandard("Trilu")},
  });
}

}  // namespace infini::engine::onnx
