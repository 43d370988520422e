// Rules that keep quantised models in bytes. Their results differ from the long forms only where
// float32 rounding decides between two steps.
#include <algorithm>
#include <cmath>
#include <span>

#include "engine/graph/term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

// Input positions of the quantised products.
enum ProductInput : size_t {
  kCodes,
  kWeightCodes,
  kProductBias,
  kProductResidual,
  kZeroPoint,
  kProductScale
};

constexpr DataType kReal = DataType::kFloat32;

bool HoldsBytes(const Value* value) {
  return value->dtype() == DataType::kInt8 || value->dtype() == DataType::kUInt8;
}

// One number, which adds no axis when it is broadcast with `beside`.
bool IsSingle(const Value* value, const Value* beside) {
  return value->info.shape && value->rank() <= beside->rank().value_or(0) &&
         std::ranges::all_of(*value->info.shape, [](const Dim& size) { return size == 1; });
}

// A quantize or dequantize node's constant scale and zero point.
struct ConstantCoding {
  double scale;
  double zero;
};

std::optional<ConstantCoding> CodingOf(const Node* node) {
  if (node == nullptr) return std::nullopt;
  const double scale = ScalarOf(node->inputs[1]).value_or(0);
  const double zero = ScalarOf(node->inputs[2]).value_or(NAN);
  // Beyond these, products of scales could leave the range of float32.
  if (!(scale > 1e-15 && scale < 1e15) || !(zero >= -128 && zero <= 255) ||
      zero != std::trunc(zero))
    return std::nullopt;
  return ConstantCoding{scale, zero};
}

const Node* QuantizedProduct(const Value* value) {
  const Node* conv = SoleProducer(value, "quantized_conv");
  return conv != nullptr ? conv : SoleProducer(value, "quantized_matmul");
}

Value* WithAttributes(Graph& graph, const Node& node, const ops::Attributes& changes) {
  ops::Attributes attributes = node.attributes;
  for (const ops::Attribute& change : changes) {
    attributes.Set(change);
  }
  return graph.Apply(node.op->name, node.inputs, attributes);
}

// The largest step of which all the weights are multiples that int8 holds, or 0 if there is none.
float CommonStep(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights) {
    largest = std::max(largest, std::abs(weight));
  }
  // It covers the rounding of a weight and of the step. Being relative, it makes no small weight 0.
  constexpr float kTolerance = 4e-7F;
  constexpr float kRounder = 0x1.8p23F;
  const auto fits = [&](float inverse) {
    return std::ranges::all_of(weights, [&](float weight) {
      const float code = weight * inverse;
      return std::abs(code + kRounder - kRounder - code) <= kTolerance * std::abs(code) &&
             code < 127.5F;
    });
  };
  if (largest == 0) return fits(1) ? 1 : 0;
  for (int count = 1; count <= 128; ++count) {
    if (fits(static_cast<float>(count) / largest)) return largest / static_cast<float>(count);
  }
  return 0;
}

// One step for each index of the first axis, or null. Import has folded the weight's
// dequantisation, and this undoes it.
Term StepsOf(Term filters) {
  const Array dense = Array::CopyOf(filters->constant.value().view);
  const auto count = static_cast<int64_t>(dense.view.size(0));
  const size_t depth = dense.view.numel() / count;
  constexpr size_t kMaxExactDepth = (size_t{1} << 31) / (size_t{255} * 128);
  if (depth > kMaxExactDepth) return nullptr;
  Array steps = Array::Empty(kReal, ops::Layout::Dense({count}));
  for (int64_t filter = 0; filter < count; ++filter) {
    const float step =
        CommonStep({static_cast<const float*>(dense.view.data()) + filter * depth, depth});
    if (!(step > 1e-20F && step < 1e20F)) return nullptr;
    static_cast<float*>(steps.view.data())[filter] = step;
  }
  return filters.graph().Constant(std::move(steps));
}

}  // namespace

// cast(round(x / scale) + zero), with or without the scale and the zero point.
Value* RecognizeQuantize(Graph& graph, const Node& node) {
  if (!node.Is("cast") || !HoldsBytes(node.outputs[0]) || node.inputs[0]->dtype() != kReal)
    return nullptr;
  const auto match = [&](const Value* rounded, Value* zero) -> Value* {
    const Node* round = Producer(rounded, "round");
    if (round == nullptr || !IsSingle(zero, rounded)) return nullptr;
    const Node* div = SoleProducer(round->inputs[0], "div");
    const bool is_scaled = div != nullptr && IsSingle(div->inputs[1], div->inputs[0]);
    return graph.Apply("quantize",
                       {is_scaled ? div->inputs[0] : round->inputs[0],
                        is_scaled ? div->inputs[1] : graph.Scalar(kReal, 1), zero},
                       node.attributes);
  };
  const Node* add = Producer(node.inputs[0], "add");
  return add != nullptr ? EitherOrder(add, match) : match(node.inputs[0], graph.Scalar(kReal, 0));
}

// (cast(x) - zero) * scale, with or without the zero point.
Value* RecognizeDequantize(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* centred, Value* scale) -> Value* {
    const Node* sub = Producer(centred, "sub");
    const Node* cast = Producer(sub != nullptr ? sub->inputs[0] : centred, "cast");
    if (cast == nullptr || centred->dtype() != kReal || !HoldsBytes(cast->inputs[0]))
      return nullptr;
    Value* bytes = cast->inputs[0];
    Value* zero = sub != nullptr ? sub->inputs[1] : graph.Scalar(kReal, 0);
    return IsSingle(scale, bytes) && IsSingle(zero, bytes)
               ? graph.Apply("dequantize", {bytes, scale, zero})
               : nullptr;
  });
}

// A product of dequantised values and dequantised constant weights.
Value* MultiplyAsBytes(Graph& graph, const Node& node) {
  const bool is_conv = node.Is("conv") && node.attributes.GetInt("groups") == 1;
  if (!is_conv && !node.Is("matmul")) return nullptr;
  const Node* dequantize = Producer(node.inputs[kCodes], "dequantize");
  const std::optional<ConstantCoding> coding = CodingOf(dequantize);
  const Term weight = node.inputs[kWeightCodes];
  Value* residual = node.inputs[kProductResidual];
  if (!coding || !weight->constant || weight->constant->view.numel() == 0 ||
      node.inputs[kCodes]->rank() < 2 || (!is_conv && weight->rank() != 2) ||
      (residual != nullptr && residual->info.shape != node.outputs[0]->info.shape)) {
    return nullptr;
  }
  Value* bytes = dequantize->inputs[0];
  Value* zero = graph.Scalar(bytes->dtype(), coding->zero);
  const Term steps = ScalarOf(zero) == coding->zero
                         ? StepsOf(is_conv ? weight : weight.Transpose({1, 0}))
                         : Term();
  if (steps == nullptr) return nullptr;

  const Term codes =
      (weight / steps.AlongAxisOf(weight, is_conv ? 0 : 1)).Apply("round").Cast(DataType::kInt8);
  ops::Attributes attributes = {{"to", "float32"}};
  for (const ops::Attribute& attribute : node.attributes) {
    if (is_conv || attribute.name.starts_with("activation")) attributes.Set(attribute);
  }
  return graph.Apply(
      "quantized_" + node.op->name,
      {bytes, codes, node.inputs[kProductBias], residual, zero, steps * coding->scale}, attributes);
}

// In turn: an int32 bias, the cast to float32, the scale, a float32 bias and a residual.
Value* FuseIntoQuantizedProduct(Graph& graph, const Node& node) {
  if (node.Is("cast")) {
    const Node* product = QuantizedProduct(node.inputs[0]);
    const bool fits = product != nullptr && node.inputs[0]->dtype() == DataType::kInt32 &&
                      node.outputs[0]->dtype() == kReal;
    return fits ? WithAttributes(graph, *product, node.attributes) : nullptr;
  }
  if (!node.Is("mul") && !node.Is("add")) return nullptr;
  return EitherOrder(&node, [&](const Value* result, Value* operand) -> Value* {
    const Node* product = QuantizedProduct(result);
    if (product == nullptr || OpenProducer(result, product->op->name) == nullptr ||
        HoldsBytes(result) || product->inputs[kProductResidual] != nullptr) {
      return nullptr;
    }
    const Dims& shape = result->info.shape.value();
    const size_t axis = product->Is("quantized_conv") ? 1 : shape.size() - 1;
    Value* list = AlongAxis(graph, operand, result, axis);
    const Value* bias = product->inputs[kProductBias];
    const bool is_real = result->dtype() == kReal;
    if (node.Is("add")) {
      if (list != nullptr && bias == nullptr) return WithInput(graph, *product, kProductBias, list);
      return is_real && operand->info.shape == shape
                 ? WithInput(graph, *product, kProductResidual, operand)
                 : nullptr;
    }
    const bool is_last_axis_list =
        axis + 1 == shape.size() && operand->info.shape == Dims{shape.back()};
    if (list == nullptr && (IsSingle(operand, result) || is_last_axis_list)) list = operand;
    if (!is_real || list == nullptr || product->inputs[kProductScale] != nullptr ||
        (bias != nullptr && bias->dtype() == kReal))
      return nullptr;
    return WithInput(graph, *product, kProductScale, list);
  });
}

// Into the quantised product, or the sum of two dequantised values, that it reads.
Value* FuseQuantize(Graph& graph, const Node& node) {
  const std::optional<ConstantCoding> coding = CodingOf(If(node, "quantize"));
  if (!coding) return nullptr;
  const std::string& to = node.attributes.GetString("to");
  if (const Node* product = QuantizedProduct(node.inputs[0])) {
    return WithAttributes(
        graph, *product,
        {{"to", to}, {"output_scale", coding->scale}, {"output_zero", coding->zero}});
  }
  const Node* add = SoleProducer(node.inputs[0], "add");
  if (add == nullptr || add->inputs[0]->info.shape != add->inputs[1]->info.shape) return nullptr;
  const std::optional<ConstantCoding> a = CodingOf(Producer(add->inputs[0], "dequantize"));
  const std::optional<ConstantCoding> b = CodingOf(Producer(add->inputs[1], "dequantize"));
  if (!a || !b) return nullptr;
  return graph.Apply("quantized_add",
                     {add->inputs[0]->producer->inputs[0], add->inputs[1]->producer->inputs[0]},
                     {{"a_scale", a->scale / coding->scale},
                      {"a_zero", a->zero},
                      {"b_scale", b->scale / coding->scale},
                      {"b_zero", b->zero},
                      {"zero", coding->zero},
                      {"to", to}});
}

}  // namespace infini::engine
