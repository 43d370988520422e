// Normalisations and softmax.
#include <utility>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Lowering AlongRows(Term (*function)(Term x, int64_t axis)) {
  return [function](OnnxNode& node) {
    const Term x = node.Input(0);
    const int64_t axis = node.Int("axis", node.opset() < 13 ? 1 : -1);
    const bool is_last = axis == -1 || axis == x->rank().value_or(0) - 1;
    if (node.opset() >= 13 || is_last) return function(x, axis);
    // Before opset 13, a row spans all axes from `axis` on.
    return function(x.Apply("flatten", {{"axis", axis}}), -1).Reshape({x.Shape()});
  };
}

Term Softmax(Term x, int64_t axis) { return x.Apply("softmax", {{"axis", axis}}); }
Term LogSoftmax(Term x, int64_t axis) { return x.Apply("log_softmax", {{"axis", axis}}); }

Term Hardmax(Term x, int64_t axis) {
  Term best = x.Apply("arg_extreme", {{"axis", axis}});
  // Narrow integers are compared faster.
  const int64_t size = x.KnownSize(axis).value_or(Term::kEnd);
  if (size <= std::numeric_limits<int32_t>::max()) best = best.Cast(DataType::kInt32);
  return IsIndex(best, x.Size(axis), axis).Cast(x.dtype());
}

struct Moments {
  Term mean;
  Term variance;

  Moments(Term x, Term axes) : mean(MeanOf(x, axes)) {
    const Term centred = x - mean;
    variance = MeanOf(centred * centred, axes);
  }

  static Term MeanOf(Term x, Term axes) {
    return x.With("reduce_mean", {axes}, {{"empty_is_none", true}});
  }
};

Term FloatInput(OnnxNode& node) {
  const Term x = node.Input(0);
  if (!IsFloat(x.dtype()))
    Fail("the input must have a floating-point type, but is {}", NameOf(x.dtype()));
  return x;
}

// Before opset 14, a BatchNormalization tells it by having further outputs.
bool IsTraining(OnnxNode& node) {
  bool has_statistics = false;
  for (size_t output = 1; output < node.output_count(); ++output) {
    has_statistics = has_statistics || node.WantsOutput(output);
  }
  return node.Flag("training_mode", node.opset() < 14 && has_statistics);
}

Outputs BatchNormalization(OnnxNode& node) {
  const DataType dtype = FloatInput(node).dtype();
  const Term x = node.Input(0).Widened();
  const bool is_per_channel = node.Flag("spatial", true);
  const double momentum = node.Float("momentum", 0.9F);
  const auto parameter = [&](size_t input) {
    const Term value = node.Input(input).Cast(x.dtype());
    return is_per_channel && x->rank() != 1 ? value.AlongAxisOf(x, 1) : value;
  };
  const double epsilon = node.Float("epsilon", 1e-5F);
  const Term mean = parameter(3);
  const Term variance = parameter(4);
  if (!IsTraining(node)) {
    const Term scale = parameter(1) / (variance + epsilon).Apply("sqrt");
    const Term shift = parameter(2) - mean * scale;
    return (x * scale + shift).Cast(dtype);
  }

  const Moments batch(x, is_per_channel ? node.List({0, AxesFrom(x, 2)}) : node.List({0}));
  const Term inverse_deviation = 1 / (batch.variance + epsilon).Apply("sqrt");
  const auto like_input = [&](size_t input, Term statistic) {
    return statistic.Reshape({node.Input(input).Shape()}).Cast(node.Input(input).dtype());
  };
  const Term y = (x - batch.mean) * (parameter(1) * inverse_deviation) + parameter(2);
  Outputs outputs = {y.Cast(dtype), like_input(3, mean * momentum + batch.mean * (1 - momentum)),
                     like_input(4, variance * momentum + batch.variance * (1 - momentum))};
  // What saved_var holds is left open. This is what PyTorch, cuDNN and ONNX Runtime save.
  if (node.opset() < 14) {
    outputs.insert(outputs.end(), {like_input(3, batch.mean), like_input(4, inverse_deviation)});
  }
  return outputs;
}

Outputs LayerNormalization(OnnxNode& node) {
  const Term x = node.Input(0);
  const int64_t axis = node.Int("axis", -1);
  const double epsilon = node.Float("epsilon", 1e-5F);
  const DataType statistics_type = node.Type("stash_type", DataType::kFloat32);
  const Term y = LayerNorm(x, node.Input(1), node.OptionalInput(2), axis, epsilon);
  if (!node.WantsOutput(1) && !node.WantsOutput(2)) return y;
  const auto [mean, inverse_deviation] =
      NormStatistics(x.Cast(statistics_type), axis, epsilon, true);
  return {y, mean, inverse_deviation};
}

Term RMSNormalization(OnnxNode& node) {
  node.Ignore("stash_type");  // The statistics are never narrower than float32.
  return RmsNorm(node.Input(0), node.Input(1), node.Int("axis", -1), node.Float("epsilon", 1e-5F));
}

Outputs SimplifiedLayerNormalization(OnnxNode& node) {
  const Term y = RMSNormalization(node);
  if (!node.WantsOutput(1)) return y;
  const Term x = node.Input(0).Cast(node.Type("stash_type", DataType::kFloat32));
  return {y, NormStatistics(x, node.Int("axis", -1), node.Float("epsilon", 1e-5F), false).second};
}

// 0 groups means one per channel.
Term NormalizeGroups(OnnxNode& node, int64_t groups, bool is_per_group) {
  const Term x = node.Input(0);
  const Term channels = x.Size(1);
  const auto parameter = [&](size_t input) {
    const Term given = node.Input(input).Widened();
    return (is_per_group ? given.Reshape({groups, 1}).Expand({groups, channels / groups}) : given)
        .Reshape({channels});
  };
  return x.Widened()
      .With("group_norm", {parameter(1), parameter(2)},
            {{"groups", groups}, {"eps", node.Float("epsilon", 1e-5F)}})
      .Cast(x.dtype());
}

Term GroupNormalization(OnnxNode& node) {
  node.Ignore("stash_type");
  return NormalizeGroups(node, node.PositiveInt("num_groups"), node.opset() < 21);
}

Term InstanceNormalization(OnnxNode& node) { return NormalizeGroups(node, 0, false); }

Term MeanVarianceNormalization(OnnxNode& node) {
  const Term x = FloatInput(node).Widened();
  Pieces axes = node.Has("axes") ? PiecesOf(node.Ints("axes")) : Pieces{0, 2, 3};
  if (node.opset() < 9 && node.Flag("across_channels")) axes = {0, 1, 2, 3};
  const Moments moments(x, axes.empty() ? AxesFrom(x, 0) : node.List(axes));
  if (node.opset() < 9 && !node.Flag("normalize_variance", true)) {
    return (x - moments.mean).Cast(node.Input(0).dtype());
  }
  const Term deviation = moments.variance.Apply("sqrt") + node.Float("epsilon", 1e-9F);
  return ((x - moments.mean) / deviation).Cast(node.Input(0).dtype());
}

Term LpNormalization(OnnxNode& node) {
  const Term x = FloatInput(node).Widened();
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) Fail("p must be 1 or 2, but is {}", p);
  const Term sum =
      (p == 1 ? x.Apply("abs") : x * x).Reduce("reduce_sum", {node.Int("axis", -1)}, true);
  const Term norm = p == 1 ? sum : sum.Apply("sqrt");
  return (x / Where(Equal(norm, 0), 1, norm)).Cast(node.Input(0).dtype());
}

Term LocalResponseNormalization(OnnxNode& node) {
  const Term x = FloatInput(node).Widened();
  const int64_t size = node.PositiveInt("size");
  const Term sums = (x * x)
                        .Pad({1}, {(size - 1) / 2, size / 2})
                        .With("frames", {node.List({size}), node.List({1})}, {{"axis", 1}})
                        .Reduce("reduce_sum", {-1}, false);
  const Term base =
      sums * (node.Float("alpha", 1e-4F) / static_cast<double>(size)) + node.Float("bias", 1);
  return (x / Pow(base, node.Float("beta", 0.75F))).Cast(node.Input(0).dtype());
}

}  // namespace

// The weight and bias broadcast freely in ONNX, so they are left for the optimiser to fuse.
Term LayerNorm(Term x, Term weight, Term bias, int64_t axis, double epsilon) {
  const Term y = x.Apply("layer_norm", {{"axis", axis}, {"eps", epsilon}}) * weight;
  return bias != nullptr ? y + bias : y;
}

Term RmsNorm(Term x, Term weight, int64_t axis, double epsilon) {
  const ops::Attributes attributes{{"eps", epsilon}};
  const bool is_last = axis == -1 || axis == x->rank().value_or(0) - 1;
  if (is_last && x.dtype() == weight.dtype() && weight->rank() == 1 && weight.KnownSize(0) > 1) {
    return x.With("rms_norm", {weight}, attributes);
  }
  const Term rows = x.Apply("flatten", {{"axis", axis}}).Apply("rms_norm", attributes);
  return rows.Reshape({x.Shape()}).Cast(weight.dtype()) * weight;
}

std::pair<Term, Term> NormStatistics(Term x, int64_t axis, double epsilon, bool is_centred) {
  const Term axes = AxesFrom(x, axis);
  const auto inverse_root = [&](Term square) { return 1 / (square + epsilon).Apply("sqrt"); };
  if (is_centred) {
    const Moments moments(x, axes);
    return {moments.mean, inverse_root(moments.variance)};
  }
  const Term mean_square = Moments::MeanOf(x * x, axes);
  return {x.Like(0).Expand({mean_square.Shape()}), inverse_root(mean_square)};
}

void AddNormalizationLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"BatchNormalization", BatchNormalization},
      {"GroupNormalization", GroupNormalization},
      {"Hardmax", AlongRows(Hardmax)},
      {"InstanceNormalization", InstanceNormalization},
      {"LRN", LocalResponseNormalization},
      {"LayerNormalization", LayerNormalization},
      {"LogSoftmax", AlongRows(LogSoftmax)},
      {"LpNormalization", LpNormalization},
      {"MeanVarianceNormalization", MeanVarianceNormalization},
      {"RMSNormalization", RMSNormalization},
      {"Softmax", AlongRows(Softmax)},
  });
  // ONNX Runtime's optimiser writes it into the standard domain.
  lowerings["SimplifiedLayerNormalization"] = SimplifiedLayerNormalization;
}

}  // namespace infini::engine::onnx
