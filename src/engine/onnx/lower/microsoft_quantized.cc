// The operators that ONNX Runtime's quantiser writes into models.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// From three inputs in a row: the bytes, their scale and their zero point.
Term RealInput(OnnxNode& node, size_t first) {
  return Dequantized(node.Input(first), node.Input(first + 1), node.OptionalInput(first + 2));
}

// The standard operator on `inputs`, quantised by the scale at `scale_input` and the zero point
// after it.
Term AsQuantized(OnnxNode& node, const char* op_type, const Terms& inputs, size_t scale_input,
                 DataType to) {
  const Term scale = node.Input(scale_input);
  const Term zero = node.OptionalInput(scale_input + 1);
  node.ReplaceInputs(inputs);
  return Quantized(AllLowerings().at(op_type)(node)[0], scale, zero, to);
}

Lowering QLinear(const char* op_type, size_t operands) {
  return [=](OnnxNode& node) {
    Terms inputs;
    for (size_t operand = 0; operand < operands; ++operand) {
      inputs.push_back(RealInput(node, 3 * operand));
    }
    return AsQuantized(node, op_type, inputs, 3 * operands, node.Input(0).dtype());
  };
}

Lowering QLinearPool(const char* op_type) {
  return [=](OnnxNode& node) {
    const bool is_channels_last = node.Flag("channels_last");
    const Term x = RealInput(node, 0);
    const Term y = AsQuantized(node, op_type, {is_channels_last ? x.MoveAxis(-1, 1) : x}, 3,
                               node.Input(0).dtype());
    return is_channels_last ? y.MoveAxis(1, -1) : y;
  };
}

Term QLinearConcat(OnnxNode& node) {
  Terms parts;
  for (size_t first = 2; first < node.input_count(); first += 3) {
    parts.push_back(RealInput(node, first));
  }
  return AsQuantized(node, "Concat", parts, 0, node.Input(2).dtype());
}

Term QLinearWhere(OnnxNode& node) {
  return AsQuantized(node, "Where", {node.Input(0), RealInput(node, 1), RealInput(node, 4)}, 7,
                     node.Input(1).dtype());
}

// Before opset 13, all axes from `axis` on count as one.
Term QLinearSoftmax(OnnxNode& node) {
  const Term x = RealInput(node, 0);
  const int64_t axis = node.Int("axis", -1);
  const Term y = node.Int("opset") < 13
                     ? x.Apply("flatten", {{"axis", axis}}).Apply("softmax").Reshape({x.Shape()})
                     : x.Apply("softmax", {{"axis", axis}});
  return Quantized(y, node.Input(3), node.OptionalInput(4), node.Input(0).dtype());
}

Term QGemm(OnnxNode& node) {
  const auto matrix = [&](size_t input, const char* flag) {
    const Term value = node.Input(input).WithRank(2, "a matrix");
    return node.Flag(flag) ? value.Transpose({1, 0}) : value;
  };
  const Term a = matrix(0, "transA");
  const Term sums =
      IntegerMatMul(a, matrix(3, "transB"), node.OptionalInput(2), node.OptionalInput(5));
  const Term scale = node.Input(1) * node.Input(4) * node.Float("alpha", 1);
  const Term y = WithBias(sums, node.OptionalInput(6)).Cast(DataType::kFloat32) * scale;
  const Term output_scale = node.OptionalInput(7);
  const Term zero = node.OptionalInput(8);
  return output_scale != nullptr ? Quantized(y, output_scale, zero, OrElse(zero, a).dtype()) : y;
}

Outputs QAttention(OnnxNode& node) {
  const Term sums =
      IntegerMatMul(node.Input(0), node.Input(1), node.OptionalInput(6), node.OptionalInput(7));
  const Term scale = node.Input(3).Widened() * node.Input(4).Widened();
  const Term projected =
      (sums.Cast(DataType::kFloat32) * scale).Cast(node.Input(2).dtype()) + node.Input(2);
  return AttendProjected(node, projected, node.OptionalInput(5), node.OptionalInput(8));
}

Term MatMulIntegerToFloat(OnnxNode& node) {
  const Term sums =
      IntegerMatMul(node.Input(0), node.Input(1), node.OptionalInput(4), node.OptionalInput(5));
  const Term y =
      sums.Cast(DataType::kFloat32) * (node.Input(2).Widened() * node.Input(3).Widened());
  return WithBias(y.Cast(node.Input(2).dtype()), node.OptionalInput(6));
}

Term DynamicQuantizeMatMul(OnnxNode& node) {
  const Outputs a = QuantizeDynamically(node.Input(0));
  const Term sums = IntegerMatMul(a[0], node.Input(1), a[2], node.OptionalInput(3));
  return WithBias(sums.Cast(DataType::kFloat32) * (a[1] * node.Input(2)), node.OptionalInput(4));
}

// The standard operator, with input 0 and the result in channels-last order.
Term InChannelsLast(OnnxNode& node, const char* op_type) {
  Terms inputs;
  for (size_t index = 0; index < node.input_count(); ++index) {
    inputs.push_back(index == 0 ? node.Input(0).MoveAxis(-1, 1) : node.OptionalInput(index));
  }
  node.ReplaceInputs(inputs);
  return AllLowerings().at(op_type)(node)[0].MoveAxis(1, -1);
}

Outputs MicrosoftQLinearConv(OnnxNode& node) {
  if (node.Flag("channels_last")) return InChannelsLast(node, "QLinearConv");
  return AllLowerings().at("QLinearConv")(node);
}

}  // namespace

void AddMicrosoftQuantizedLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"com.microsoft.NhwcMaxPool", [](OnnxNode& node) { return InChannelsLast(node, "MaxPool"); }},
      {"com.microsoft.QAttention", QAttention},
      {"com.microsoft.QGemm", QGemm},
      {"com.microsoft.QLinearAdd", QLinear("Add", 2)},
      {"com.microsoft.QLinearAveragePool", QLinearPool("AveragePool")},
      {"com.microsoft.QLinearConcat", QLinearConcat},
      {"com.microsoft.QLinearConv", MicrosoftQLinearConv},
      {"com.microsoft.QLinearGlobalAveragePool", QLinearPool("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", QLinear("LeakyRelu", 1)},
      {"com.microsoft.QLinearMul", QLinear("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", QLinear("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", QLinearSoftmax},
      {"com.microsoft.QLinearWhere", QLinearWhere},
  });
}

}  // namespace infini::engine::onnx
