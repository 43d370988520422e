// Rules that hand a dequantised constant to its reader as it is stored, with its own scales.
#include "engine/graph/encoded_term.h"
#include "engine/graph/int8_weight.h"
#include "engine/passes/quantized.h"
#include "engine/passes/rules.h"
#include "infini/arithmetic.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/indexing.h"

namespace infini::engine {
namespace {

// A GEMV takes the zero point off the sum of each block, so long blocks would cost precision.
constexpr int64_t kBlockSizeForRowScales = 64;

// A weight's producer, and the axis of its output that has the weight's rows (or filters).
struct WeightSource {
  const Node* node;
  size_t row_axis;
};

WeightSource BehindTranspose(const Value* weight, size_t row_axis) {
  const Node* transpose = Producer(weight, "transpose");
  if (transpose == nullptr || !SwapsTwoAxes(*transpose)) return {weight->producer, row_axis};
  return {InputOf(*transpose)->producer, 1 - row_axis};
}

// Constant integers [rows, ...], with a float32 scale and zero point for each row.
struct IntegerRows {
  Term values;
  Term scales;
  Term zeros;
};

std::optional<IntegerRows> IntegerRowsOf(Graph& graph, const WeightSource& source) {
  using enum schema::Quantization::Input;
  if (source.node == nullptr || !source.node->Is("dequantize")) return std::nullopt;
  const Term values = source.node->inputs[kInput];
  if (!values->constant || values->constant->count() == 0 ||
      !(IsInteger(values.dtype()) || IsStorageInteger(values.dtype())) ||
      values->info.shape != source.node->outputs[0]->info.shape) {
    return std::nullopt;
  }
  const Term scales = AlongAxis(graph, source.node->inputs[kScale], values, source.row_axis);
  const Term zeros = AlongAxis(graph, source.node->inputs[kZero], values, source.row_axis);
  if (scales == nullptr || zeros == nullptr) return std::nullopt;
  // A zero point that a file gives has the values' type. One from other arithmetic may not fit it.
  const Term unchanged = Equal(zeros.Cast(values.dtype()).Cast(DataType::kFloat32), zeros);
  if (ScalarOf(unchanged.Cast(DataType::kFloat32).Reduce("reduce_min", {}, false)) != 1)
    return std::nullopt;
  return IntegerRows{source.row_axis == 0 ? values : values.Transpose({1, 0}), scales, zeros};
}

// A scale of 0, which a pruned channel has, is safe too.
bool AreModerate(Term scales) {
  const Term sizes = Where(Equal(scales, 0), 1, scales.Apply("abs"));
  return Extreme("reduce_min", sizes) > 1 / kMaxWeightScale &&
         Extreme("reduce_max", sizes) < kMaxWeightScale;
}

// A matrix that is large enough to gain from staying quantised.
std::optional<EncodedTerm> EncodedRowsOf(Graph& graph, const Value* matrix, size_t row_axis) {
  const std::optional<Sizes> shape = ToSizes(matrix->info.shape.value_or(Dims{}));
  if (!shape || shape->size() != 2 || ops::Layout::Dense(*shape).count() < kMinEncodedElements)
    return std::nullopt;
  const WeightSource source = BehindTranspose(matrix, row_axis);
  if (source.node != nullptr && source.node->Is(schema::GetRows::kName)) {
    const bool has_all_rows = source.node->inputs[schema::GetRows::kIndices] == nullptr;
    if (!has_all_rows || source.row_axis != 0) return std::nullopt;
    return EncodedTerm::Of(*source.node);
  }
  const std::optional<IntegerRows> rows = IntegerRowsOf(graph, source);
  if (!rows || !AreModerate(rows->scales)) return std::nullopt;
  const int64_t blocks = CeilDivide((*shape)[1 - row_axis], kBlockSizeForRowScales);
  return EncodedTerm::OfIntegers(rows->values, rows->scales.Unsqueeze({1}).Expand({1, blocks}),
                                 rows->zeros.Unsqueeze({1}), kBlockSizeForRowScales);
}

// A matmul as the importer writes it.
bool IsBareMatMul(const Node& node) {
  using enum schema::MatMul::Input;
  return node.Is(schema::MatMul::kName) && EncodingOf(node) == nullptr &&
         node.inputs[kB]->rank() >= 2 && node.inputs[kResidual] == nullptr &&
         node.attributes.GetFloat("alpha") == 1 && node.attributes.GetFloat("beta") == 1 &&
         node.attributes.GetString("activation").empty();
}

// Null if the integers' type does not hold it.
Term ZeroOf(Graph& graph, const QuantizedValue& value) {
  const Term zero = graph.Scalar(value.integers->dtype(), value.zero);
  return ScalarOf(zero) == value.zero ? zero : Term();
}

struct ScaledWeight {
  std::optional<Int8Weight> integers;
  Term scales;
};

// The second factor of a conv or matmul. That of a matmul may also be computed in the run.
ScaledWeight SecondFactorOf(Graph& graph, const Node& node) {
  const bool is_conv = node.Is(schema::Conv::kName);
  const Term input = node.inputs[schema::Conv::kInput];
  const Value* weight = node.inputs[schema::Conv::kWeight];
  if (const std::optional<QuantizedValue> value = QuantizedSourceOf(weight);
      !is_conv && value && !value->integers->constant) {
    const Term zero = ZeroOf(graph, *value);
    if (zero == nullptr) return {};
    return {Int8Weight::ForMatMul(input, Term(value->integers).MoveAxis(-1, -2), zero),
            graph.Scalar(DataType::kFloat32, value->scale)};
  }
  if (!is_conv && weight->rank() != 2) return {};
  const std::optional<IntegerRows> rows =
      IntegerRowsOf(graph, BehindTranspose(weight, is_conv ? 0 : 1));
  if (!rows || !rows->values->constant || !AreModerate(rows->scales)) return {};
  const Term zeros = rows->zeros.Cast(rows->values.dtype()).AlongAxisOf(rows->values, 0);
  return {is_conv ? Int8Weight::ForConv(rows->values, zeros, node.attributes.GetInt("groups"))
                  : Int8Weight::ForMatMul(input, rows->values, zeros),
          rows->scales};
}

}  // namespace

// QDQ form: both factors of a conv or matmul are dequantised.
Value* MultiplyInInt8(Graph& graph, const Node& node) {
  using enum schema::Conv::Input;  // Those of matmul lie in the same places.
  const bool is_conv = node.Is(schema::Conv::kName) && node.inputs[kResidual] == nullptr;
  if (!is_conv && !IsBareMatMul(node)) return nullptr;
  const std::optional<QuantizedValue> input = QuantizedSourceOf(node.inputs[kInput]);
  if (!input || node.inputs[kInput]->rank() < 2) return nullptr;
  const Term input_zero = ZeroOf(graph, *input);
  if (input_zero == nullptr) return nullptr;
  const auto [weight, weight_scales] = SecondFactorOf(graph, node);
  if (!weight) return nullptr;
  const Term values = weight->values;
  const int64_t depth = is_conv
                            ? ops::Layout::Dense(ToSizes(*values->info.shape).value()).strides[0]
                            : values.KnownSize(-1).value_or(Term::kEnd);
  if (depth > weight->MaxDepth()) return nullptr;

  const Term scales = weight_scales * input->scale;
  ops::Attributes attributes = node.attributes;
  attributes.Set({"to", "float32"});
  if (!is_conv)
    return weight->Multiply(input->integers, input_zero, scales, node.inputs[kBias], attributes);
  return graph.Apply(schema::QuantizedConv::kName,
                     {input->integers, weight->values, node.inputs[kBias], nullptr, input_zero,
                      scales, weight->zeros},
                     attributes);
}

// Weight-only quantisation: the other factor is float32.
Value* MultiplyByQuantizedWeight(Graph& graph, const Node& node) {
  using enum schema::MatMul::Input;
  if (!IsBareMatMul(node) || node.outputs[0]->dtype() != DataType::kFloat32) return nullptr;
  const std::optional<EncodedTerm> weight = EncodedRowsOf(graph, node.inputs[kB], 1);
  return weight ? weight->Multiply(node.inputs[kA], node.inputs[kBias]) : Term();
}

Value* GatherQuantizedRows(Graph& graph, const Node& node) {
  using enum schema::Gather::Input;
  if (!node.Is("gather") || node.outputs[0]->dtype() != DataType::kFloat32) return nullptr;
  const int64_t axis = node.attributes.GetInt("axis");
  if (axis != 0 && axis != -2) return nullptr;
  const std::optional<EncodedTerm> table = EncodedRowsOf(graph, node.inputs[kInput], 0);
  return table ? table->Rows(node.inputs[kIndices]) : Term();
}

}  // namespace infini::engine
