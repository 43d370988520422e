// Reductions, normalisations and softmax.
#include "base/format.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Lowering Reduce(const char* op, int64_t axes_input_since = 18) {
  return [=](OnnxNode& node) {
    return node.Apply(op, {node.Input(0), node.IntegersSince(axes_input_since, 1, "axes")},
                      {{"keep_dims", node.Int("keepdims", 1)},
                       {"empty_is_none", node.Int("noop_with_empty_axes", 0)}});
  };
}

Lowering Softmax(const char* op) {
  return [op](OnnxNode& node) {
    Value* x = node.Input(0);
    const int64_t axis = node.Int("axis", node.opset() < 13 ? 1 : -1);
    const bool is_last = axis == -1 || axis == x->rank().value_or(0) - 1;
    if (node.opset() >= 13 || is_last) return node.Apply(op, {x}, {{"axis", axis}});
    // Before opset 13, a row spans all axes from `axis` on.
    Value* rows = node.Apply(op, {node.Apply("flatten", {x}, {{"axis", axis}})});
    return node.Apply("reshape", {rows, node.Apply("shape", {x})}, {{"allow_zero", true}});
  };
}

Value* BatchNormalization(OnnxNode& node) {
  node.Ignore("momentum");
  if (node.Int("training_mode", 0) != 0 || node.WantsOutput(1)) {
    Fail("training mode is not supported; export the model in evaluation mode");
  }
  if (node.Int("spatial", 1) == 0) Fail("spatial = 0 is not supported");

  Value* x = node.Input(0);
  if (!IsFloat(x->dtype()))
    Fail("the input must have a floating-point type, but is {}", NameOf(x->dtype()));
  const DataType wide = x->dtype() == DataType::kFloat64 ? x->dtype() : DataType::kFloat32;
  Value* spatial_axes = AxesUpToRank(node, x, 1, -1);
  const auto per_channel = [&](size_t input) {
    return node.Apply("unsqueeze", {node.Cast(node.Input(input), wide), spatial_axes});
  };
  Value* epsilon = node.graph().Scalar(wide, node.Float("epsilon", 1e-5F));
  Value* deviation = node.Apply("sqrt", {node.Apply("add", {per_channel(4), epsilon})});
  Value* scale = node.Apply("div", {per_channel(1), deviation});
  Value* shift = node.Apply("sub", {per_channel(2), node.Apply("mul", {per_channel(3), scale})});
  Value* scaled = node.Apply("mul", {node.Cast(x, wide), scale});
  return node.Cast(node.Apply("add", {scaled, shift}), x->dtype());
}

// The weight and bias broadcast freely in ONNX, so they are left for the optimiser to fuse.
Outputs LayerNormalization(OnnxNode& node) {
  Value* x = node.Input(0);
  const int64_t axis = node.Int("axis", -1);
  const double epsilon = node.Float("epsilon", 1e-5F);
  const DataType statistics_type = ToDataType(node.Int("stash_type", 1));
  Value* y = node.Apply("layer_norm", {x}, {{"axis", axis}, {"eps", epsilon}});
  y = node.Apply("mul", {y, node.Input(1)});
  if (Value* bias = node.OptionalInput(2)) y = node.Apply("add", {y, bias});
  if (!node.WantsOutput(1) && !node.WantsOutput(2)) return y;

  Graph& graph = node.graph();
  Value* axes =
      axis >= 0
          ? AxesUpToRank(node, x, axis)
          : node.Apply("range", {graph.Integers({axis}), graph.Integers({0}), graph.Integers({1})});
  x = node.Cast(x, statistics_type);
  Value* mean = node.Apply("reduce_mean", {x, axes});
  Value* centred = node.Apply("sub", {x, mean});
  Value* variance = node.Apply("reduce_mean", {node.Apply("mul", {centred, centred}), axes});
  Value* padded = node.Apply("add", {variance, graph.Scalar(statistics_type, epsilon)});
  return {y, mean, node.Apply("reciprocal", {node.Apply("sqrt", {padded})})};
}

Outputs TopK(OnnxNode& node) {
  node.Ignore("sorted");  // Without it any order will do.
  Value* k = node.opset() < 10 ? node.graph().Integers({node.Int("k")}) : node.Input(1);
  const std::vector<Value*> outputs = node.graph().ApplyForAll(
      "top_k", {node.Input(0), k},
      {{"axis", node.Int("axis", -1)}, {"largest", node.Int("largest", 1)}});
  return {outputs[0], outputs[1]};
}

}  // namespace

void AddStatisticsLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"BatchNormalization", BatchNormalization},
      {"LayerNormalization", LayerNormalization},
      {"LogSoftmax", Softmax("log_softmax")},
      {"ReduceMax", Reduce("reduce_max")},
      {"ReduceMean", Reduce("reduce_mean")},
      {"ReduceMin", Reduce("reduce_min")},
      {"ReduceProd", Reduce("reduce_prod")},
      {"ReduceSum", Reduce("reduce_sum", 13)},
      {"Softmax", Softmax("softmax")},
      {"TopK", TopK},
  });
}

}  // namespace infini::engine::onnx
