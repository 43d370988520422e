// The rewrite rules, and their helpers. rewriter.h says what a rule is.
#pragma once

#include "engine/graph/graph.h"
#include "infini/ops/schemas/elementwise.h"

namespace infini::engine {

// patterns.cc: long forms of single operators.
Value* SquareAsProduct(Graph& graph, const Node& node);
Value* CubeAsProduct(Graph& graph, const Node& node);
Value* RecognizeGelu(Graph& graph, const Node& node);
Value* RecognizeGeluTanh(Graph& graph, const Node& node);
Value* RecognizeSilu(Graph& graph, const Node& node);
Value* RecognizeHardSwish(Graph& graph, const Node& node);
Value* RecognizeGroupNorm(Graph& graph, const Node& node);
Value* RecognizeReplaceNan(Graph& graph, const Node& node);
Value* RecognizeLayerNorm(Graph& graph, const Node& node);
Value* RecognizeAttention(Graph& graph, const Node& node);
Value* AttendIn16Bits(Graph& graph, const Node& node);

// decoders.cc: the long forms in language models.
Value* RecognizeRmsNorm(Graph& graph, const Node& node);
Value* RecognizeSwiglu(Graph& graph, const Node& node);
Value* RecognizeRope(Graph& graph, const Node& node);
Value* RecognizeSwapOfLastAxes(Graph& graph, const Node& node);
Value* SelectBeforeSlicing(Graph& graph, const Node& node);
Value* FuseRmsNormWeight(Graph& graph, const Node& node);
Value* ShareRepeatedHeads(Graph& graph, const Node& node);

// fusions.cc: work that an operator can do on its own result.
Value* FoldScaleIntoConv(Graph& graph, const Node& node);
Value* MoveGateToWeights(Graph& graph, const Node& node);
Value* FuseConvAddend(Graph& graph, const Node& node);
Value* FuseMatMulAddend(Graph& graph, const Node& node);
Value* FuseLayerNormAffine(Graph& graph, const Node& node);
Value* FuseGroupNormAffine(Graph& graph, const Node& node);
Value* FuseMultiplyAdd(Graph& graph, const Node& node);
Value* FuseActivation(Graph& graph, const Node& node);

// quantized_activations.cc: operators on int8.
Value* RecognizeQuantize(Graph& graph, const Node& node);
Value* RecognizeDequantize(Graph& graph, const Node& node);
Value* FuseIntoInt8Gemm(Graph& graph, const Node& node);
Value* FuseQuantize(Graph& graph, const Node& node);
Value* StayInBytes(Graph& graph, const Node& node);

// quantized_weights.cc: constants that stay as they are stored.
Value* MultiplyInInt8(Graph& graph, const Node& node);
Value* MultiplyByQuantizedWeight(Graph& graph, const Node& node);
Value* GatherQuantizedRows(Graph& graph, const Node& node);

// Whether a tensor of the first shape is known to be repeated in one of the second. Fused, its
// elements would be computed over and over.
bool IsRepeatedIn(const Dims& part, const Dims& whole);

// False for a value that is not known at load.
bool IsFinite(Graph& graph, Value* constant);
// The value of a constant that is one number and adds no axis when broadcast with `beside`.
std::optional<double> ScalarBeside(const Value* value, const Value* beside);
// The first axis, if `value` is a mean of `input` over its trailing axes that keeps the rank.
std::optional<int64_t> TrailingMeanAxis(const Value* value, const Value* input);
// x with its last two axes swapped, without a second transpose if x is one.
Value* SwapLastAxes(Value* x);
// The expand, if `value` is [batch, heads * repeats, length, size] by way of one.
const Node* RepeaterOfHeads(const Value* value);

// The node that makes `value`, if nothing else needs the value and no activation has closed it.
const Node* OpenProducer(const Value* value, std::string_view op);
// The node again, with one input changed.
Value* WithInput(Graph& graph, const Node& node, size_t position, Value* input);
// `value` as a list of one number per index of the result's axis, if it is a constant that varies
// along no other axis and leaves the result's shape as it is.
Value* AlongAxis(Graph& graph, Value* value, const Value* result, size_t axis);

// The node that makes `value`, if it is of this operator.
inline const Node* Producer(const Value* value, std::string_view op) {
  return value->producer != nullptr && value->producer->Is(op) ? value->producer : nullptr;
}

inline const Node* SoleProducer(const Value* value, std::string_view op) {
  return value->uses == 1 ? Producer(value, op) : nullptr;
}

// The first input, which is x in relu(x) and in transpose(x).
inline Value* InputOf(const Node& node) { return node.inputs[schema::Unary::kInput]; }

// x, if `value` is op(x, ...). Both may be null.
inline Value* InputOf(const Value* value, std::string_view op) {
  const Node* node = value != nullptr ? Producer(value, op) : nullptr;
  return node != nullptr ? InputOf(*node) : nullptr;
}

inline bool SwapsTwoAxes(const Node& transpose) {
  const ops::Ints& permutation = transpose.attributes.GetInts("permutation");
  return transpose.outputs[0]->rank() == 2 &&
         (permutation.empty() || permutation == ops::Ints{1, 0});
}

// The a and b of a - b, a / b and the like.
inline std::pair<Value*, Value*> OperandsOf(const Node& node) {
  return {node.inputs[schema::Binary::kInput], node.inputs[schema::Binary::kOther]};
}

inline bool IsSquareOf(const Value* value, const Value* x) {
  const Node* mul = Producer(value, "mul");
  return mul != nullptr && OperandsOf(*mul).first == x && OperandsOf(*mul).second == x;
}

// Tries match(a, b) on the inputs of a commutative node, in both orders.
template <typename Match>
Value* EitherOrder(const Node* node, const Match& match) {
  if (node == nullptr) return nullptr;
  const auto [a, b] = OperandsOf(*node);
  Value* result = match(a, b);
  return result != nullptr ? result : match(b, a);
}

inline const Node* If(const Node& node, std::string_view op) {
  return node.Is(op) ? &node : nullptr;
}

}  // namespace infini::engine
