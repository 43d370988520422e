// Operators that make a tensor from attributes, shapes or counts.
#include "engine/bridge/host_values.h"
#include "engine/graph/text.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term Constant(OnnxNode& node) {
  Graph& graph = node.graph();
  if (node.Has("value")) return node.Tensor("value");
  if (node.Has("sparse_value")) return node.SparseTensor("sparse_value");
  if (node.Has("value_float")) return node.Scalar(DataType::kFloat32, node.Float("value_float", 0));
  if (node.Has("value_int")) {
    return graph.Constant(IntegerArray(DataType::kInt64, {}, {node.Int("value_int")}));
  }
  if (node.Has("value_ints")) return graph.Integers(node.Ints("value_ints"));
  if (node.Has("value_floats")) {
    std::vector<float> numbers = node.Floats("value_floats");
    return graph.Constant(Array::CopyOf({numbers.data(), {numbers.size()}}));
  }
  if (node.Has("value_string"))
    return StringList(graph, {node.String("value_string", "")}).Reshape({});
  if (node.Has("value_strings")) return StringList(graph, node.Strings("value_strings"));
  Fail("it holds no value");
}

Term ConstantOfShape(OnnxNode& node) {
  const Term value = OrElse(node.Tensor("value"), node.Scalar(DataType::kFloat32, 0));
  return value.Reshape({}).With("expand", {node.Input(0)});
}

Term Shape(OnnxNode& node) {
  return node.Input(0).Shape(node.Int("start", 0), node.Int("end", Term::kEnd));
}

Term Size(OnnxNode& node) { return node.Input(0).Count().Reshape({}); }

Term Range(OnnxNode& node) {
  node.Ignore("stash_type");  // Floats are always computed in float64.
  const DataType dtype = node.Input(0).dtype();
  const DataType wide = IsInteger(dtype) ? DataType::kInt64 : DataType::kFloat64;
  const Term start = node.Input(0).Cast(wide);
  const Term limit = node.Input(1).Cast(wide);
  const Term step = node.Input(2).Cast(wide);
  if (IsInteger(dtype)) return start.With("range", {limit, step}).Cast(dtype);

  if (ScalarOf(step) == 0) Fail("the step must not be 0");
  const Term count = ((limit - start) / step).Apply("ceil").Cast(DataType::kInt64);
  return (Iota(count).Cast(wide) * step + start).Cast(dtype);
}

// For each element of the last two axes, how far it lies above the main diagonal.
Term Diagonals(Term x) { return Iota(x.Size(-1)) - Iota(x.Size(-2)).Unsqueeze({1}); }

Term EyeLike(OnnxNode& node) {
  const Term x = node.Input(0).WithRank(2, "a matrix");
  return Equal(Diagonals(x), node.Int("k", 0)).Cast(node.Type("dtype", x.dtype()));
}

Term Trilu(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term k = OrElse(node.OptionalInput(1), node.List({0})).Reshape({});
  return Where(node.Flag("upper", true) ? Diagonals(x) >= k : Diagonals(x) <= k, x, 0);
}

}  // namespace

void AddGeneratorLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Constant", Constant},
      {"ConstantOfShape", ConstantOfShape},
      {"EyeLike", EyeLike},
      {"Range", Range},
      {"Shape", Shape},
      {"Size", Size},
      {"Trilu", Trilu},
  });
}

}  // namespace infini::engine::onnx
