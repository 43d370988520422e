// ONNX Runtime's mixtures of experts, as products of each token with the experts that it chooses.
#include <cmath>

#include "engine/graph/encoded_term.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// From [rows, depth], and each row's experts, to [rows, choices, columns].
using ExpertLayer = std::function<Term(Term x, Term experts)>;

struct ExpertLayers {
  ExpertLayer first;
  ExpertLayer second;
  ExpertLayer linear;  // Empty unless it is beside the first, whose activation it multiplies.
};

// Both are [tokens, choices].
struct Routing {
  Term experts;
  Term shares;
};

Routing TopExperts(OnnxNode& node, Term scores) {
  node.RequireDefault("use_sparse_mixer", 0);
  // Among equals, ONNX Runtime takes the last.
  const std::vector<Value*> top =
      node.graph().ApplyForAll("top_k", {scores.Reversed(1), node.List({node.PositiveInt("k", 1)})},
                               {{"axis", -1}, {"largest", true}});
  return {scores.Size(1) - 1 - Term(top[1]), top[0]};
}

Term ScoresOfExperts(OnnxNode& node, size_t input) {
  const Term scores = node.Input(input).WithRank(2, "[tokens, experts]").Widened();
  return scores.WithShape({node.Input(0).Count(0, -1), node.Input(2).Size(0)},
                          "the router's scores");
}

Term NormalizedIfAsked(OnnxNode& node, Term shares) {
  if (!node.Flag("normalize_routing_weights")) return shares;
  const Term total = shares.Reduce("reduce_sum", {-1}, true);
  return Where(Equal(total, 0), 0, shares / total);
}

Term SwiGluOfExperts(OnnxNode& node, Term first, Term linear) {
  const int64_t fusion = node.Int("swiglu_fusion", 0);
  if (fusion < 0 || fusion > 2) Fail("swiglu_fusion must be 0, 1 or 2, but is {}", fusion);
  if (linear != nullptr && fusion != 0) Fail("with swiglu_fusion, it takes no third layer");
  Term gate = first;
  if (linear == nullptr) {
    // Files from before the attribute have the two interleaved.
    const Term pairs = first.Reshape({first.Shape(0, -1), first.Size(-1) / 2, 2});
    gate = fusion == 2 ? first.Part(-1, 0, 2) : pairs.At(-1, 0);
    linear = fusion == 2 ? first.Part(-1, 1, 2) : pairs.At(-1, 1);
  }
  const double limit = node.Float("swiglu_limit", HUGE_VALF);
  gate = gate.Clamp(-HUGE_VAL, limit);
  return gate * (gate * node.Float("activation_alpha", 1)).Apply("sigmoid") *
         (linear.Clamp(-limit, limit) + node.Float("activation_beta", 0));
}

// `linear` may be null.
Term ActivationOfExperts(OnnxNode& node, Term first, Term linear) {
  node.RequireDefault("swiglu_limit_after_activation", 0);
  const std::string_view name =
      node.Choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  if (name == "swiglu") return SwiGluOfExperts(node, first, linear);
  for (const char* unused : {"activation_alpha", "activation_beta", "swiglu_limit"}) {
    node.Ignore(unused);
  }
  node.RequireDefault("swiglu_fusion", 0);
  const Term y = name == "identity" ? first : first.Apply(name == "gelu" ? "gelu_tanh" : name);
  return linear != nullptr ? y * linear : y;
}

Term MixExperts(OnnxNode& node, const ExpertLayers& layers, const Routing& routing) {
  const Term input = node.Input(0);
  const Term x = input.Widened().Reshape({input.Count(0, -1), input.Size(-1)});
  const Term experts = routing.experts;
  const Term inner = ActivationOfExperts(node, layers.first(x, experts),
                                         layers.linear ? layers.linear(x, experts) : Term());
  const Term each = layers.second(inner.Reshape({experts.Count(), inner.Size(-1)}),
                                  experts.Reshape({experts.Count(), 1}));
  const Term weighted = each.Reshape({experts.Shape(), x.Size(1)}) * routing.shares.Unsqueeze({2});
  return weighted.Reduce("reduce_sum", {1}, false).Reshape({input.Shape()}).Cast(input.dtype());
}

Term WidenedBias(OnnxNode& node, size_t input) {
  const Term bias = node.OptionalInput(input);
  return bias != nullptr ? bias.Widened() : bias;
}

// The weights are at `input`, and the bias follows.
ExpertLayer FloatLayer(OnnxNode& node, size_t input) {
  const Term weights =
      node.Input(input).WithRank(3, "[experts, columns, depth]").Transpose({0, 2, 1});
  return [weights, bias = WidenedBias(node, input + 1)](Term x, Term experts) {
    return x.With(schema::GroupedMatMul::kName, {weights, experts, bias});
  };
}

Term MoE(OnnxNode& node) {
  ExpertLayers layers{FloatLayer(node, 2), FloatLayer(node, 4), nullptr};
  if (node.OptionalInput(6) != nullptr) layers.linear = FloatLayer(node, 6);
  Routing routing = TopExperts(node, ScoresOfExperts(node, 1).Apply("softmax"));
  routing.shares = NormalizedIfAsked(node, routing.shares);
  return MixExperts(node, layers, routing);
}

int64_t BitsOfLayer(OnnxNode& node, size_t layer) {
  return node.Int(Format("fc{}_expert_weight_bits", layer + 1), node.Int("expert_weight_bits", 4));
}

// The rows of all experts of the first, second or third layer, one expert after another.
EncodedTerm QuantizedExperts(OnnxNode& node, size_t layer) {
  const int64_t bits = BitsOfLayer(node, layer);
  const std::string_view encoding = UnsignedEncoding(bits);
  const Term stored = node.Input(2 + 3 * layer).WithRank(3, "[experts, columns, bytes]");
  if (!stored.KnownSize(0) || !stored.KnownSize(2))
    Fail(Error::Kind::kNotSupported, "the sizes of the experts must be known before the run");
  const int64_t k = stored.KnownSize(2).value() * (8 / bits);
  const Term given_scales = node.Input(3 + 3 * layer);
  const bool has_blocks = given_scales.Rank() == 3;
  const Term rows = stored.Count(0, 2);
  const Term scales = given_scales.Reshape({rows, -1});

  Term zeros = node.OptionalInput(11 + layer);
  if (zeros != nullptr) {
    const Term count = has_blocks ? scales.Size(1) : stored.Size(1);
    zeros = UnpackValues(zeros, bits, count).Reshape({scales.Shape()}).Cast(DataType::kBFloat16);
  }
  // A row with one scale is one block, which must fill whole words.
  const int64_t per_word = 32 / std::min<int64_t>(bits, 4);
  const int64_t padding = has_blocks ? 0 : (per_word - k % per_word) % per_word;
  Term values = stored.Reshape({rows, stored.Size(2)});
  if (padding > 0) values = values.Pad({1}, {0, padding * bits / 8});
  const int64_t block_size = has_blocks ? node.PositiveInt("block_size") : k + padding;
  return {encoding, k, values, scales, zeros, block_size};
}

ExpertLayer QuantizedLayer(OnnxNode& node, size_t layer) {
  const EncodedTerm weights = QuantizedExperts(node, layer);
  return [weights, count = node.Input(2 + 3 * layer).KnownSize(0).value(),
          bias = WidenedBias(node, 4 + 3 * layer)](Term x, Term experts) {
    return weights.MultiplyGrouped(x, count, experts, bias);
  };
}

Term QMoE(OnnxNode& node) {
  node.Choice("quant_type", {"int"});
  node.Ignore("accuracy_level");  // It is the least that is needed, and float32 is the most.
  node.Ignore("block_size");      // Without blocks, it means nothing.
  BitsOfLayer(node, 2);           // Nor does this, without a third layer.
  if (node.Int("weights_prepacked", 0) > 0) {
    Fail(Error::Kind::kNotSupported,
         "its weights are packed for one execution provider; export it for the CPU");
  }
  ExpertLayers layers{QuantizedLayer(node, 0), QuantizedLayer(node, 1), nullptr};
  if (node.OptionalInput(8) != nullptr) layers.linear = QuantizedLayer(node, 2);

  Routing routing = TopExperts(node, ScoresOfExperts(node, 1));
  if (node.OptionalInput(14) != nullptr) {
    routing.shares = NormalizedIfAsked(
        node, ScoresOfExperts(node, 14).With("gather_elements", {routing.experts}, {{"axis", 1}}));
  } else {
    node.Ignore("normalize_routing_weights");  // ONNX Runtime's CPU kernel always does.
    routing.shares = routing.shares.Apply("softmax");
  }
  return MixExperts(node, layers, routing);
}

}  // namespace

void AddExpertLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.MoE", MoE},
      {"com.microsoft.QMoE", QMoE},
  });
}

}  // namespace infini::engine::onnx
