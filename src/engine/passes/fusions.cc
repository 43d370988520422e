// Rules that hand an elementwise operator to the operator that makes its input.
#include <algorithm>
#include <cmath>

#include "engine/graph/encoded_term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/normalization.h"

namespace infini::engine {

bool IsRepeatedIn(const Dims& part, const Dims& whole) {
  for (size_t back = 1; back <= whole.size(); ++back) {
    const bool is_single = back > part.size() || part[part.size() - back] == 1;
    if (is_single && !(whole[whole.size() - back] == 1)) return true;
  }
  return false;
}

// One infinity or NaN spoils the sum.
bool IsFinite(Graph& graph, Value* constant) {
  return std::isfinite(ScalarOf(graph.Apply("reduce_sum", {constant})).value_or(NAN));
}

const Node* OpenProducer(const Value* value, std::string_view op) {
  const Node* node = Producer(value, op);
  if (node == nullptr || value->uses != 1 || !value->info.shape) return nullptr;
  const bool is_closed = node->attributes.Find("activation") != nullptr &&
                         !node->attributes.GetString("activation").empty();
  return is_closed ? nullptr : node;
}

Value* WithInput(Graph& graph, const Node& node, size_t position, Value* input) {
  std::vector<Value*> inputs = node.inputs;
  inputs[position] = input;
  return graph.Apply(node.op->name, inputs, node.attributes);
}

Value* AlongAxis(Graph& graph, Value* value, const Value* result, size_t axis) {
  const Dims& target = result->info.shape.value();
  if (!value->constant || value->rank() > result->rank() || !target[axis].is_number()) {
    return nullptr;
  }
  const Dims& shape = value->info.shape.value();
  for (size_t own = 0; own < shape.size(); ++own) {
    const size_t aligned = own + target.size() - shape.size();
    if (!(shape[own] == 1 || (aligned == axis && shape[own] == target[axis]))) return nullptr;
  }
  const auto count = value->constant->count();
  Value* flat = graph.Apply("reshape", {value, graph.Integers({count})}, {{"allow_zero", true}});
  return graph.Apply("expand", {flat, graph.Integers({target[axis].number()})});
}

// conv(x, w, b) * s = conv(x, w * s, b * s), which is most of a batch normalisation.
Value* FoldScaleIntoConv(Graph& graph, const Node& node) {
  using enum schema::Conv::Input;
  return EitherOrder(If(node, "mul"), [&](const Value* result, Value* factor) -> Value* {
    const Node* conv = OpenProducer(result, "conv");
    // Scaled weights would lose too much in a 16-bit float.
    if (conv == nullptr || conv->inputs[kResidual] != nullptr || SizeOf(result->dtype()) < 4) {
      return nullptr;
    }
    Value* weight = conv->inputs[kWeight];
    Value* bias = conv->inputs[kBias];
    if (!weight->constant || (bias != nullptr && !bias->constant)) return nullptr;
    Value* scale = AlongAxis(graph, factor, result, 1);
    if (scale == nullptr) return nullptr;

    Sizes per_filter(weight->rank().value(), 1);
    per_filter[0] = -1;
    Value* column = graph.Apply("reshape", {scale, graph.Integers(per_filter)});
    weight = graph.Apply("mul", {weight, column});
    if (bias != nullptr) bias = graph.Apply("mul", {bias, scale});
    if (!IsFinite(graph, weight) || (bias != nullptr && !IsFinite(graph, bias))) return nullptr;
    return graph.Apply("conv", {conv->inputs[kInput], weight, bias}, conv->attributes);
  });
}

// conv(x * s, w) = conv(x, w * s) for one factor per channel, as squeeze-and-excite gives. It pays
// where the weights are far fewer than the pixels' elements.
Value* MoveGateToWeights(Graph& graph, const Node& node) {
  using enum schema::Conv::Input;
  if (!node.Is("conv") || node.attributes.GetInt("groups") != 1 ||
      node.outputs[0]->dtype() != DataType::kFloat32)
    return nullptr;
  Value* weight = node.inputs[kWeight];
  return EitherOrder(
      SoleProducer(node.inputs[kInput], "mul"), [&](Value* x, Value* gate) -> Value* {
        const std::optional<Sizes> shape = ToSizes(x->info.shape.value_or(Dims{Dim::Unknown()}));
        if (!shape || !weight->constant || x->rank() != weight->rank()) return nullptr;
        Dims per_channel(shape->size(), 1);
        per_channel[1] = (*shape)[1];
        constexpr int64_t kMinSaving = 4;
        const auto weights = weight->constant->count();
        // A larger window may have a faster method, which needs constant weights.
        const bool is_pointwise = weights == weight->constant->shape()[0] * (*shape)[1];
        if (!is_pointwise || gate->info.shape != per_channel ||
            x->info.shape != node.inputs[kInput]->info.shape ||
            weights * kMinSaving > ops::Layout::Dense(*shape).count()) {
          return nullptr;
        }
        std::vector<Value*> inputs = node.inputs;
        inputs[kInput] = x;
        inputs[kWeight] = graph.Apply("mul", {weight, gate});
        return graph.Apply("conv", inputs, node.attributes);
      });
}

Value* FuseConvAddend(Graph& graph, const Node& node) {
  using enum schema::Conv::Input;
  return EitherOrder(If(node, "add"), [&](const Value* result, Value* addend) -> Value* {
    const Node* conv = OpenProducer(result, "conv");
    if (conv == nullptr || conv->inputs[kResidual] != nullptr) return nullptr;
    Value* bias = conv->inputs[kBias];
    if (Value* shift = AlongAxis(graph, addend, result, 1)) {
      if (bias != nullptr && !bias->constant) return nullptr;
      return WithInput(graph, *conv, kBias,
                       bias != nullptr ? graph.Apply("add", {bias, shift}) : shift);
    }
    if (addend->info.shape != result->info.shape) return nullptr;
    return WithInput(graph, *conv, kResidual, addend);
  });
}

Value* FuseMatMulAddend(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "add"), [&](const Value* result, Value* addend) -> Value* {
    using enum schema::MatMul::Input;
    const Node* matmul = OpenProducer(result, schema::MatMul::kName);
    if (matmul == nullptr || IsInt8MatMul(*matmul) || matmul->inputs[kResidual] != nullptr ||
        matmul->inputs[kA]->rank() < 2 || matmul->inputs[kB]->rank() < 2) {
      return nullptr;
    }
    const Dims& shape = result->info.shape.value();
    if (matmul->inputs[kBias] == nullptr) {
      Value* bias = AlongAxis(graph, addend, result, shape.size() - 1);
      if (bias != nullptr) return WithInput(graph, *matmul, kBias, bias);
    }
    if (addend->rank() < 1) return nullptr;
    const Dims& addend_shape = addend->info.shape.value();
    if (!(addend_shape.back() == shape.back()) || IsRepeatedIn(shape, addend_shape)) return nullptr;
    return WithInput(graph, *matmul, kResidual, addend);
  });
}

Value* FuseLayerNormAffine(Graph& graph, const Node& node) {
  if (!node.Is("mul") && !node.Is("add")) return nullptr;
  using enum schema::LayerNorm::Input;
  const size_t position = node.Is("mul") ? kWeight : kBias;
  return EitherOrder(&node, [&](const Value* result, Value* operand) -> Value* {
    const Node* norm = OpenProducer(result, "layer_norm");
    if (norm == nullptr || norm->inputs[kBias] != nullptr || norm->inputs[position] != nullptr) {
      return nullptr;
    }
    const Dims& shape = result->info.shape.value();
    const int64_t axis = norm->attributes.GetInt("axis");
    const Dims row((axis < 0 ? shape.end() : shape.begin()) + axis, shape.end());
    return operand->info.shape == row ? WithInput(graph, *norm, position, operand) : nullptr;
  });
}

// A constant factor or addend for each channel joins the norm's own.
Value* FuseGroupNormAffine(Graph& graph, const Node& node) {
  if (!node.Is("mul") && !node.Is("add")) return nullptr;
  using enum schema::GroupNorm::Input;
  return EitherOrder(&node, [&](const Value* result, Value* operand) -> Value* {
    const Node* norm = OpenProducer(result, schema::GroupNorm::kName);
    if (norm == nullptr || SizeOf(result->dtype()) < 4) return nullptr;
    Value* list = AlongAxis(graph, operand, result, 1);
    if (list == nullptr) return nullptr;
    Value* weight =
        node.Is("mul") ? graph.Apply("mul", {norm->inputs[kWeight], list}) : norm->inputs[kWeight];
    Value* bias = graph.Apply(node.op->name, {norm->inputs[kBias], list});
    if (!IsFinite(graph, weight) || !IsFinite(graph, bias)) return nullptr;
    return graph.Apply(norm->op->name, {norm->inputs[kInput], weight, bias}, norm->attributes);
  });
}

// A scale and shift by constants, which is what remains of a batch normalisation on its own.
Value* FuseMultiplyAdd(Graph& graph, const Node& node) {
  return EitherOrder(If(node, "add"), [&](const Value* product, Value* shift) -> Value* {
    if (!shift->constant || !IsFloat(shift->dtype())) return nullptr;
    return EitherOrder(OpenProducer(product, "mul"), [&](Value* x, Value* scale) {
      return scale->constant ? graph.Apply("multiply_add", {x, scale, shift}) : nullptr;
    });
  });
}

Value* FuseActivation(Graph& graph, const Node& node) {
  const Value* input = InputOf(node);
  if (!node.op->is_activation || !IsFloat(input->dtype()) || input->producer == nullptr ||
      input->producer->control) {
    return nullptr;
  }
  const Node* producer = OpenProducer(input, input->producer->op->name);
  if (producer == nullptr || producer->attributes.Find("activation") == nullptr) return nullptr;

  ops::Floats parameters;
  for (const ops::Attribute& attribute : node.attributes) {
    parameters.push_back(std::get<double>(attribute.value));
  }
  ops::Attributes attributes = producer->attributes;
  attributes.Set({"activation", node.op->name});
  attributes.Set({"activation_parameters", parameters});
  return graph.Apply(producer->op->name, producer->inputs, attributes);
}

}  // namespace infini::engine
