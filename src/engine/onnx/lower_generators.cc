// Operators that make a tensor from attributes, shapes or counts.
#include <limits>

#include "base/format.h"
#include "engine/bridge/host_values.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Value* Constant(OnnxNode& node) {
  Graph& graph = node.graph();
  if (node.Has("value")) return node.Tensor("value");
  if (node.Has("value_float"))
    return graph.Scalar(DataType::kFloat32, node.Float("value_float", 0));
  if (node.Has("value_int")) {
    return graph.Constant(IntegerArray(DataType::kInt64, {}, {node.Int("value_int")}));
  }
  if (node.Has("value_ints")) return graph.Integers(node.Ints("value_ints"));
  if (node.Has("value_floats")) {
    std::vector<float> numbers = node.Floats("value_floats");
    return graph.Constant(Array::CopyOf({numbers.data(), {numbers.size()}}));
  }
  Fail("it holds no dense numeric value; strings and sparse tensors are not supported");
}

Value* ConstantOfShape(OnnxNode& node) {
  Value* value = node.Tensor("value");
  if (value == nullptr) value = node.graph().Scalar(DataType::kFloat32, 0);
  Value* scalar = node.Apply("reshape", {value, node.graph().Integers({})});
  return node.Apply("expand", {scalar, node.Input(0)});
}

Value* Shape(OnnxNode& node) {
  return node.Apply("shape", node.inputs(),
                    {{"start", node.Int("start", 0)},
                     {"end", node.Int("end", std::numeric_limits<int64_t>::max())}});
}

Value* Size(OnnxNode& node) {
  return node.Apply("reduce_prod", {node.Apply("shape", node.inputs())}, {{"keep_dims", false}});
}

Value* Range(OnnxNode& node) {
  node.Ignore("stash_type");  // Floats are always computed in float64.
  const DataType dtype = node.Input(0)->dtype();
  const DataType wide = IsInteger(dtype) ? DataType::kInt64 : DataType::kFloat64;
  Value* start = node.Cast(node.Input(0), wide);
  Value* limit = node.Cast(node.Input(1), wide);
  Value* step = node.Cast(node.Input(2), wide);
  if (IsInteger(dtype)) return node.Cast(node.Apply("range", {start, limit, step}), dtype);

  if (ScalarOf(step) == 0) Fail("the step must not be 0");
  Value* steps = node.Apply("div", {node.Apply("sub", {limit, start}), step});
  Value* count = node.Cast(node.Apply("ceil", {steps}), DataType::kInt64);
  Value* indices =
      node.Apply("range", {node.graph().Integers({0}), count, node.graph().Integers({1})});
  Value* offsets = node.Apply("mul", {node.Cast(indices, wide), step});
  return node.Cast(node.Apply("add", {offsets, start}), dtype);
}

Value* NonZero(OnnxNode& node) {
  return node.Apply("nonzero", {node.Input(0), node.Apply("count_nonzero", node.inputs())});
}

}  // namespace

void AddGeneratorLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Constant", Constant},
      {"ConstantOfShape", ConstantOfShape},
      {"NonZero", NonZero},
      {"Range", Range},
      {"Shape", Shape},
      {"Size", Size},
  });
}

}  // namespace infini::engine::onnx
