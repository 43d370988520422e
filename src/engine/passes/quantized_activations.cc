// Rules that keep a quantised model's activations in 8 bits. Their results differ from the long
// forms only where float32 rounding decides between two integers.
#include "engine/passes/quantized.h"

#include <algorithm>
#include <cmath>

#include "engine/graph/encoded_term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

constexpr DataType kReal = DataType::kFloat32;

bool Holds8Bits(const Value* value) {
  return value->dtype() == DataType::kInt8 || value->dtype() == DataType::kUInt8;
}

// One number, which adds no axis when it is broadcast with `beside`.
bool IsSingle(const Value* value, const Value* beside) {
  return value->info.shape && value->rank() <= beside->rank().value_or(0) &&
         std::ranges::all_of(*value->info.shape, [](const Dim& size) { return size == 1; });
}

// A quantize or dequantize node's constant scale and zero point.
struct Parameters {
  double scale;
  double zero;
};

std::optional<Parameters> ParametersOf(const Node* node) {
  if (node == nullptr) return std::nullopt;
  const double scale = ScalarOf(node->inputs[schema::Quantization::kScale]).value_or(0);
  const double zero = ScalarOf(node->inputs[schema::Quantization::kZero]).value_or(NAN);
  if (!(scale > 1 / kMaxActivationScale && scale < kMaxActivationScale) ||
      !(zero >= -128 && zero <= 255) || zero != std::trunc(zero))
    return std::nullopt;
  return Parameters{scale, zero};
}

const Node* Int8GemmProducer(const Value* value) {
  if (const Node* conv = SoleProducer(value, schema::QuantizedConv::kName)) return conv;
  const Node* matmul = SoleProducer(value, schema::MatMul::kName);
  return matmul != nullptr && IsInt8MatMul(*matmul) ? matmul : nullptr;
}

Value* WithAttributes(Graph& graph, const Node& node, const ops::Attributes& changes) {
  ops::Attributes attributes = node.attributes;
  for (const ops::Attribute& change : changes) {
    attributes.Set(change);
  }
  return graph.Apply(node.op->name, node.inputs, attributes);
}

// The product with `addend` as its bias, or as part of it, or as its residual.
Value* WithAddend(Graph& graph, const Node& product, Term addend, size_t channel_axis) {
  using enum schema::QuantizedConv::Input;  // Those of matmul lie in the same places.
  const Value* result = product.outputs[0];
  const Term bias = product.inputs[kBias];
  if (const Term list = AlongAxis(graph, addend, result, channel_axis)) {
    if (bias == nullptr) return WithInput(graph, product, kBias, list);
    if (bias->constant && bias.dtype() == kReal)
      return WithInput(graph, product, kBias, bias + list);
  }
  const bool is_residual = result->dtype() == kReal && addend->info.shape == result->info.shape;
  return is_residual ? WithInput(graph, product, kResidual, addend) : nullptr;
}

// The product with `factor` as its scales, or as part of them and of its bias.
Value* WithFactor(Graph& graph, const Node& product, Term factor, size_t channel_axis) {
  using enum schema::QuantizedConv::Input;
  const Value* result = product.outputs[0];
  if (result->dtype() != kReal) return nullptr;
  const Term list = AlongAxis(graph, factor, result, channel_axis);
  const Term scales = product.inputs[kScales];
  const Term bias = product.inputs[kBias];
  const bool has_real_bias = bias != nullptr && bias.dtype() == kReal;
  if (scales == nullptr && !has_real_bias) {
    const Dims& shape = result->info.shape.value();
    const bool is_last_axis_list =
        channel_axis + 1 == shape.size() && factor->info.shape == Dims{shape.back()};
    if (list == nullptr && !IsSingle(factor, result) && !is_last_axis_list) return nullptr;
    return WithInput(graph, product, kScales, list != nullptr ? list : factor);
  }

  if (list == nullptr || scales == nullptr || !scales->constant || scales->rank() > 1)
    return nullptr;
  std::vector<Value*> inputs = product.inputs;
  inputs[kScales] = scales * list;
  if (has_real_bias) inputs[kBias] = bias * list;
  if (!IsFinite(graph, inputs[kScales]) || (has_real_bias && !IsFinite(graph, inputs[kBias])))
    return nullptr;
  return graph.Apply(product.op->name, inputs, product.attributes);
}

// An operator that only picks elements of its data inputs, by their place or by their order.
bool PicksElements(const Node& node) {
  return !node.control && node.outputs.size() == 1 &&
         (node.op->view || node.Is("max_pool") || node.Is("concat"));
}

bool IsData(const Node& node, size_t input) {
  return node.inputs[input] != nullptr && node.op->ParameterAt(input).role == ops::Role::kData;
}

// Whether `value` is dequantised, or picked in a few steps from values that are.
bool IsPickedFromBytes(const Value* value, int steps) {
  if (QuantizedSourceOf(value)) return true;
  const Node* node = value->producer;
  if (steps == 0 || node == nullptr || value->uses != 1 || !PicksElements(*node)) return false;
  for (size_t input = 0; input < node->inputs.size(); ++input) {
    if (IsData(*node, input) && !IsPickedFromBytes(node->inputs[input], steps - 1)) return false;
  }
  return true;
}

// What `quantize` makes of such a value, with all the picking done on bytes.
Value* PickedAsBytes(Graph& graph, Value* value, const Node& quantize, Parameters wanted) {
  if (const std::optional<QuantizedValue> source = QuantizedSourceOf(value)) {
    if (source->scale == wanted.scale && source->zero == wanted.zero &&
        source->integers->dtype() == quantize.outputs[0]->dtype()) {
      return source->integers;
    }
    return graph.Apply("quantize",
                       {value, graph.Scalar(kReal, wanted.scale), graph.Scalar(kReal, wanted.zero)},
                       quantize.attributes);
  }
  const Node& node = *value->producer;
  std::vector<Value*> inputs = node.inputs;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (IsData(node, input)) inputs[input] = PickedAsBytes(graph, inputs[input], quantize, wanted);
  }
  return graph.Apply(node.op->name, inputs, node.attributes);
}

}  // namespace

std::optional<QuantizedValue> QuantizedSourceOf(const Value* value) {
  const Node* dequantize = Producer(value, "dequantize");
  const std::optional<Parameters> parameters = ParametersOf(dequantize);
  if (!parameters || !Holds8Bits(InputOf(*dequantize))) return std::nullopt;
  return QuantizedValue{InputOf(*dequantize), parameters->scale, parameters->zero};
}

// cast(round(x / scale) + zero), with or without the scale and the zero point.
Value* RecognizeQuantize(Graph& graph, const Node& node) {
  if (!node.Is("cast") || !Holds8Bits(node.outputs[0]) || InputOf(node)->dtype() != kReal)
    return nullptr;
  const auto match = [&](const Value* rounded, Value* zero) -> Value* {
    const Node* round = Producer(rounded, "round");
    if (round == nullptr || !IsSingle(zero, rounded)) return nullptr;
    const Node* div = SoleProducer(InputOf(*round), "div");
    const bool is_scaled = div != nullptr && IsSingle(OperandsOf(*div).second, InputOf(*div));
    return graph.Apply("quantize",
                       {is_scaled ? InputOf(*div) : InputOf(*round),
                        is_scaled ? OperandsOf(*div).second : graph.Scalar(kReal, 1), zero},
                       node.attributes);
  };
  const Node* add = Producer(InputOf(node), "add");
  return add != nullptr ? EitherOrder(add, match) : match(InputOf(node), graph.Scalar(kReal, 0));
}

// (cast(x) - zero) * scale, with or without the zero point.
Value* RecognizeDequantize(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "mul"), [&](const Value* centred, Value* scale) -> Value* {
    const Node* sub = Producer(centred, "sub");
    const Node* cast = Producer(sub != nullptr ? InputOf(*sub) : centred, "cast");
    if (cast == nullptr || centred->dtype() != kReal || !Holds8Bits(InputOf(*cast))) return nullptr;
    Value* integers = InputOf(*cast);
    Value* zero = sub != nullptr ? OperandsOf(*sub).second : graph.Scalar(kReal, 0);
    return IsSingle(scale, integers) && IsSingle(zero, integers)
               ? graph.Apply("dequantize", {integers, scale, zero})
               : nullptr;
  });
}

// In turn: an int32 bias, the cast to float32, the scale, a float32 bias and a residual.
Value* FuseIntoInt8Gemm(Graph& graph, const Node& node) {
  if (node.Is("cast")) {
    const Node* product = Int8GemmProducer(InputOf(node));
    const bool fits = product != nullptr && InputOf(node)->dtype() == DataType::kInt32 &&
                      node.outputs[0]->dtype() == kReal;
    return fits ? WithAttributes(graph, *product, node.attributes) : nullptr;
  }
  if (!node.Is("mul") && !node.Is("add")) return nullptr;
  return EitherOrder(&node, [&](const Value* result, Value* operand) -> Value* {
    const Node* product = Int8GemmProducer(result);
    if (product == nullptr || OpenProducer(result, product->op->name) == nullptr ||
        Holds8Bits(result) || product->inputs[schema::QuantizedConv::kResidual] != nullptr) {
      return nullptr;
    }
    const size_t channel_axis = IsInt8MatMul(*product) ? result->info.shape.value().size() - 1 : 1;
    return (node.Is("add") ? WithAddend : WithFactor)(graph, *product, operand, channel_axis);
  });
}

// Into the quantised product, or the sum of two dequantised values, that it reads.
Value* FuseQuantize(Graph& graph, const Node& node) {
  const std::optional<Parameters> output = ParametersOf(If(node, "quantize"));
  if (!output) return nullptr;
  const std::string& to = node.attributes.GetString("to");
  if (const Node* product = Int8GemmProducer(InputOf(node))) {
    return WithAttributes(
        graph, *product,
        {{"to", to}, {"output_scale", output->scale}, {"output_zero", output->zero}});
  }
  const Node* add = SoleProducer(InputOf(node), "add");
  if (add == nullptr) return nullptr;
  const auto [left, right] = OperandsOf(*add);
  const std::optional<QuantizedValue> a = QuantizedSourceOf(left);
  const std::optional<QuantizedValue> b = QuantizedSourceOf(right);
  if (!a || !b || left->info.shape != right->info.shape) return nullptr;
  return graph.Apply("quantized_add", {a->integers, b->integers},
                     {{"a_scale", a->scale / output->scale},
                      {"a_zero", a->zero},
                      {"b_scale", b->scale / output->scale},
                      {"b_zero", b->zero},
                      {"zero", output->zero},
                      {"to", to}});
}

// Quantising keeps the order of values, so it may come before a max pool, a concat or a view.
Value* StayInBytes(Graph& graph, const Node& node) {
  constexpr int kMaxSteps = 4;
  const std::optional<Parameters> output = ParametersOf(If(node, "quantize"));
  if (!output || QuantizedSourceOf(InputOf(node)) || !IsPickedFromBytes(InputOf(node), kMaxSteps))
    return nullptr;
  return PickedAsBytes(graph, InputOf(node), node, *output);
}

}  // namespace infini::engine
