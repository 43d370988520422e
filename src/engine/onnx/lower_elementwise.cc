#include <cmath>
#include <limits>

#include "base/format.h"
#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {
namespace {

Lowering Swapped(const char* op) {
  return [op](OnnxNode& node) { return node.Apply(op, {node.Input(1), node.Input(0)}); };
}

Lowering Chained(const char* op) {
  return [op](OnnxNode& node) {
    Value* result = node.Input(0);
    for (size_t index = 1; index < node.inputs().size(); ++index) {
      result = node.Apply(op, {result, node.Input(index)});
    }
    return result;
  };
}

Value* Clip(OnnxNode& node) {
  Value* x = node.Input(0);
  if (node.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return node.Apply(
        "clamp", node.inputs(),
        {{"min", node.Float("min", -kLargest)}, {"max", node.Float("max", kLargest)}});
  }
  Value* low = node.OptionalInput(1);
  Value* high = node.OptionalInput(2);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double min = low != nullptr ? ScalarOf(low).value_or(NAN) : -kInfinity;
  const double max = high != nullptr ? ScalarOf(high).value_or(NAN) : kInfinity;
  if (IsFloat(x->dtype()) && !std::isnan(min) && !std::isnan(max)) {
    return node.Apply("clamp", {x}, {{"min", min}, {"max", max}});
  }
  const auto as_scalar = [&](Value* bound) {
    return node.Apply("reshape", {bound, node.graph().Integers({})});
  };
  if (low != nullptr) x = node.Apply("maximum", {x, as_scalar(low)});
  return high != nullptr ? node.Apply("minimum", {x, as_scalar(high)}) : x;
}

Value* Gelu(OnnxNode& node) {
  const std::string_view form = node.String("approximate", "none");
  if (form != "none" && form != "tanh") {
    Fail(R"(approximate must be "none" or "tanh", but is "{}")", form);
  }
  return node.Apply(form == "tanh" ? "gelu_tanh" : "gelu", node.inputs());
}

Value* CastTo(OnnxNode& node, DataType dtype) {
  // Both concern only the float8 types.
  node.Ignore("saturate");
  node.Ignore("round_mode");
  return node.Cast(node.Input(0), dtype);
}

Outputs Dropout(OnnxNode& node) {
  node.Ignore("ratio");
  node.Ignore("seed");
  const Value* training = node.OptionalInput(2);
  if (training != nullptr && ScalarOf(training) != 0) {
    Fail("training mode is not supported; export the model in evaluation mode");
  }
  Value* x = node.Input(0);
  Value* kept = node.graph().Scalar(node.opset() < 10 ? x->dtype() : DataType::kBool, 1);
  return {x, node.Apply("expand", {kept, node.Apply("shape", {x})})};
}

}  // namespace

void AddElementwiseLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Abs", As("abs")},
      {"Add", As("add")},
      {"And", As("logical_and")},
      {"Ceil", As("ceil")},
      {"Clip", Clip},
      {"Cos", As("cos")},
      {"Div", As("div")},
      {"Dropout", Dropout},
      {"Equal", As("equal")},
      {"Erf", As("erf")},
      {"Exp", As("exp")},
      {"Floor", As("floor")},
      {"Gelu", Gelu},
      {"Greater", Swapped("less")},
      {"GreaterOrEqual", Swapped("less_equal")},
      {"HardSwish", As("hard_swish")},
      {"IsNaN", As("is_nan")},
      {"Less", As("less")},
      {"LessOrEqual", As("less_equal")},
      {"Log", As("log")},
      {"Max", Chained("maximum")},
      {"Min", Chained("minimum")},
      {"Mul", As("mul")},
      {"Neg", As("neg")},
      {"Not", As("logical_not")},
      {"Or", As("logical_or")},
      {"Pow", As("pow")},
      {"Reciprocal", As("reciprocal")},
      {"Relu", As("relu")},
      {"Sigmoid", As("sigmoid")},
      {"Sin", As("sin")},
      {"Softplus", As("softplus")},
      {"Sqrt", As("sqrt")},
      {"Sub", As("sub")},
      {"Sum", Chained("add")},
      {"Tanh", As("tanh")},
      {"Where", As("where")},
      {"Xor", As("logical_xor")},
  });
  lowerings["Cast"] = [](OnnxNode& node) { return CastTo(node, ToDataType(node.Int("to"))); };
  lowerings["CastLike"] = [](OnnxNode& node) { return CastTo(node, node.Input(1)->dtype()); };
  lowerings["Identity"] = [](OnnxNode& node) { return node.Input(0); };
  lowerings["HardSigmoid"] = [](OnnxNode& node) {
    return node.Apply("hard_sigmoid", node.inputs(),
                      {{"alpha", node.Float("alpha", 0.2F)}, {"beta", node.Float("beta", 0.5F)}});
  };
  lowerings["LeakyRelu"] = [](OnnxNode& node) {
    return node.Apply("leaky_relu", node.inputs(), {{"alpha", node.Float("alpha", 0.01F)}});
  };
}

}  // namespace infini::engine::onnx
