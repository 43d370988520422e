// Arithmetic and logic, element by element.
#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/graph/keep_float32.h"
#include "engine/graph/text.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term AreEqual(OnnxNode& node) {
  const Term a = Rounded(node.Input(0));
  const Term b = Rounded(node.Input(1));
  return a.dtype() == b.dtype() ? Equal(AsCodes(a), AsCodes(b)) : Equal(a, b);
}

// With an infinity on one side, it tests whether the other has overflowed its type.
Lowering Ordering(const char* op, size_t smaller, size_t larger) {
  return [=](OnnxNode& node) {
    const Term a = node.Input(smaller);
    const Term b = node.Input(larger);
    const auto is_infinite = [](Term x) { return std::isinf(ScalarOf(x).value_or(0)); };
    if (!is_infinite(a) && !is_infinite(b)) return Combine(op, a, b);
    return Combine(op, Term(Rounded(a)), Term(Rounded(b)));
  };
}

Term Chain(const char* op, const Terms& inputs) {
  Term result = inputs[0];
  for (size_t index = 1; index < inputs.size(); ++index) {
    result = Combine(op, result, inputs[index]);
  }
  return result;
}

Lowering Chained(const char* op) {
  return [op](OnnxNode& node) { return Chain(op, node.Inputs()); };
}

Term Mean(OnnxNode& node) {
  Terms inputs = node.Inputs();
  const DataType dtype = inputs[0].dtype();
  std::ranges::transform(inputs, inputs.begin(), &Term::Widened);
  return (Chain("add", inputs) / inputs.size()).Cast(dtype);
}

Term Clip(OnnxNode& node) {
  Term x = node.Input(0);
  if (node.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return x.Clamp(node.Float("min", -kLargest), node.Float("max", kLargest));
  }
  const Term low = node.OptionalInput(1);
  const Term high = node.OptionalInput(2);
  const double min = low != nullptr ? ScalarOf(low).value_or(NAN) : -HUGE_VAL;
  const double max = high != nullptr ? ScalarOf(high).value_or(NAN) : HUGE_VAL;
  if (IsFloat(x.dtype()) && !std::isnan(min) && !std::isnan(max)) return x.Clamp(min, max);
  if (low != nullptr) x = Max(x, low.Reshape({}));
  return high != nullptr ? Min(x, high.Reshape({})) : x;
}

Term Mod(OnnxNode& node) {
  return Combine(node.Flag("fmod") ? "fmod" : "remainder", node.Input(0), node.Input(1));
}

Term Sign(OnnxNode& node) {
  const Term x = node.Input(0);
  return Where(x > 0, 1, Where(x < 0, -1, x));
}

Term IsInf(OnnxNode& node) {
  Term x = Rounded(node.Input(0));
  if (x.dtype() != DataType::kFloat64) x = x.Cast(DataType::kFloat32);
  const bool detects_positive = node.Flag("detect_positive", true);
  const bool detects_negative = node.Flag("detect_negative", true);
  if (detects_positive) return Equal(detects_negative ? x.Apply("abs") : x, HUGE_VAL);
  return Equal(x, detects_negative ? -HUGE_VAL : NAN);  // Nothing equals NaN.
}

Term IsNaN(OnnxNode& node) {
  const Term x = node.Input(0);
  return (IsStorageFloat(x.dtype()) ? x.Cast(DataType::kFloat32) : x).Apply("is_nan");
}

Term BitShift(OnnxNode& node) {
  const Term x = node.Input(0);
  if (!node.Has("direction")) Fail("attribute \"direction\" is missing");
  const Term amount = node.Input(1);
  if (node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT")
    return Combine("shift_left", x, amount);
  if (!IsSignedInteger(x.dtype())) return Combine("shift_right", x, amount);
  // A negative number shifts as its complement does, which fills it with ones.
  const Term sign = Where(x < 0, -1, x.Like(0));
  const Term shifted = Combine("shift_right", Combine("bitwise_xor", x, sign), amount);
  return Combine("bitwise_xor", shifted, sign);
}

Term BitwiseNot(OnnxNode& node) {
  const Term x = node.Input(0);
  return Combine("bitwise_xor", x, node.Scalar(DataType::kInt64, -1).Cast(x.dtype()));
}

}  // namespace

void AddElementwiseLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Abs", As("abs")},
      {"Acos", As("acos")},
      {"Acosh", As("acosh")},
      {"Add", As("add")},
      {"And", As("logical_and")},
      {"Asin", As("asin")},
      {"Asinh", As("asinh")},
      {"Atan", As("atan")},
      {"Atanh", As("atanh")},
      {"BitShift", BitShift},
      {"BitwiseAnd", As("bitwise_and")},
      {"BitwiseNot", BitwiseNot},
      {"BitwiseOr", As("bitwise_or")},
      {"BitwiseXor", As("bitwise_xor")},
      {"Ceil", As("ceil")},
      {"Clip", Clip},
      {"Cos", As("cos")},
      {"Cosh", As("cosh")},
      {"Div", As("div")},
      {"Equal", AreEqual},
      {"Erf", As("erf")},
      {"Exp", As("exp")},
      {"Expm1", As("expm1")},
      {"Floor", As("floor")},
      {"Greater", Ordering("less", 1, 0)},
      {"GreaterOrEqual", Ordering("less_equal", 1, 0)},
      {"IsInf", IsInf},
      {"IsNaN", IsNaN},
      {"Less", Ordering("less", 0, 1)},
      {"LessOrEqual", Ordering("less_equal", 0, 1)},
      {"Log", As("log")},
      {"Log1p", As("log1p")},
      {"Max", Chained("maximum")},
      {"Mean", Mean},
      {"Min", Chained("minimum")},
      {"Mod", Mod},
      {"Mul", As("mul")},
      {"Neg", As("neg")},
      {"Not", As("logical_not")},
      {"Or", As("logical_or")},
      {"Pow", As("pow")},
      {"Reciprocal", As("reciprocal")},
      {"Round", As("round")},
      {"Sign", Sign},
      {"Sin", As("sin")},
      {"Sinh", As("sinh")},
      {"Sqrt", As("sqrt")},
      {"Sub", As("sub")},
      {"Sum", Chained("add")},
      {"Tan", As("tan")},
      {"Where", As("where")},
      {"Xor", As("logical_xor")},
  });
}

}  // namespace infini::engine::onnx
