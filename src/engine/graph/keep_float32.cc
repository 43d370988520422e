#include "engine/graph/keep_float32.h"

#include <algorithm>
#include <array>

#include "engine/graph/encoded_term.h"

namespace infini::engine {
namespace {

constexpr DataType kWide = DataType::kFloat32;

bool IsHalfTensor(const Value* value) {
  return value != nullptr && value->is_tensor() && IsHalf(value->dtype());
}

bool IsUnrounded(const Value* value) { return value != nullptr && value->unrounded != nullptr; }

bool IsOneOf(const ops::Definition& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op.name) > 0;
}

// Its result is its first input with other elements put in, as a step of decoding does to a cache.
bool UpdatesFirstInput(const ops::Definition& op, const ops::Attributes& resolved) {
  return op.joins_inputs || op.extends_first_input ||
         (IsOneOf(op, {"scatter_elements", "scatter_nd"}) &&
          resolved.GetString("reduction") == "none");
}

bool OnlyMovesElements(const ops::Definition& op, const ops::Attributes& resolved) {
  return op.view || op.selects_elements || UpdatesFirstInput(op, resolved) ||
         op.inputs[0].role == ops::Role::kShapeOnly;
}

Value* Cast(Value* value, DataType to) {
  return value->graph->ApplyAsGiven(ops::FindOperator("cast"), {value},
                                    {{"to", std::string(NameOf(to))}})[0];
}

Value* Widened(Value* value) {
  if (!IsHalfTensor(value)) return value;
  if (value->unrounded != nullptr) return value->unrounded;
  if (value->widened == nullptr) {
    value->widened = Cast(value, kWide);
    value->widened->stored_type = value->dtype();
  }
  return value->widened;
}

bool IsLargeHalfMatrix(const Value* value) {
  return IsHalfTensor(value) && value->constant && value->rank() == 2 &&
         value->constant->count() >= kMinEncodedElements;
}

// So that the pass over weights can keep it in 16 bits.
Value* WidenedLater(Graph& graph, Value* weight) {
  weight = graph.Capture(weight);
  if (weight->widened == nullptr) weight->widened = graph.WidenedLater(weight->constant.value());
  return weight->widened;
}

// By the operator's kernel, which takes it beside float32.
bool IsWidenedAsRead(const ops::Definition& op, size_t index, const Value* input) {
  if (op.name == "paged_attention") return index == 1 || index == 2;
  return op.name == "grouped_matmul" && index == 1 && !IsUnrounded(input);
}

std::vector<Value*> ApplyWidened(Graph& graph, const ops::Definition& op,
                                 const std::vector<Value*>& inputs,
                                 const ops::Attributes& attributes) {
  std::vector<Value*> wide;
  wide.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    Value* input = inputs[index];
    if (op.name == "matmul" && index == 1 && !inputs[0]->constant && IsLargeHalfMatrix(input)) {
      wide.push_back(WidenedLater(graph, input));
    } else if (IsWidenedAsRead(op, index, input)) {
      wide.push_back(input);
    } else {
      wide.push_back(Widened(input));
    }
  }
  return graph.ApplyAsGiven(op, std::move(wide), attributes);
}

Value* CastInFloat32(Graph& graph, const ops::Definition& cast, Value* input,
                     const ops::Attributes& attributes) {
  if (IsHalfTensor(input) && attributes.GetString("to") == NameOf(kWide)) {
    const bool is_in_file =
        IsLargeHalfMatrix(input) && !IsUnrounded(input) && !input->constant->is_in_memory();
    return is_in_file ? WidenedLater(graph, input) : graph.Capture(Widened(input));
  }
  if (IsUnrounded(input)) input = input->unrounded;
  Value* result = graph.ApplyAsGiven(cast, {input}, attributes)[0];
  if (IsHalf(result->dtype()) && input->dtype() == kWide) result->unrounded = input;
  return result;
}

// This also checks the types that the file has.
std::vector<ops::TensorInfo> ResultsAsWritten(const ops::Definition& op,
                                              const std::vector<Value*>& inputs,
                                              const ops::Attributes& resolved) {
  std::vector<const ops::TensorInfo*> infos(op.InputCount(inputs.size()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] != nullptr) infos[index] = &inputs[index]->info;
  }
  return op.Infer(resolved, infos);
}

}  // namespace

std::vector<Value*> ApplyInFloat32(Graph& graph, const ops::Definition& op,
                                   const std::vector<Value*>& inputs,
                                   const ops::Attributes& attributes) {
  if (op.name == "cast") return {CastInFloat32(graph, op, inputs[0], attributes)};
  const auto as_given = [&] { return graph.ApplyAsGiven(op, inputs, attributes); };
  if (std::ranges::none_of(inputs, IsHalfTensor) || op.name == "bit_cast" ||
      ops::EncodingOf(attributes) != nullptr) {
    return as_given();
  }
  // A float32 copy of a state could not be updated in place.
  if (op.in_place_output && IsHalfTensor(inputs.at(op.in_place_inputs[0]))) return as_given();
  const ops::Attributes resolved = op.Resolve(attributes);
  if (OnlyMovesElements(op, resolved) && std::ranges::none_of(inputs, IsUnrounded))
    return as_given();

  if (UpdatesFirstInput(op, resolved) && !IsUnrounded(inputs[0]) && !inputs[0]->constant) {
    Value* cache = as_given()[0];
    cache->unrounded = ApplyWidened(graph, op, inputs, attributes)[0];
    // One may stand for the other, so a size that is not known needs one symbol in both.
    cache->info.shape = cache->unrounded->info.shape;
    return {cache};
  }

  const std::vector<ops::TensorInfo> written = ResultsAsWritten(op, inputs, resolved);
  std::vector<Value*> results = ApplyWidened(graph, op, inputs, attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    Value* wide = results[index];
    if (wide->dtype() == written[index].dtype) continue;
    results[index] = Cast(wide, written[index].dtype);
    results[index]->unrounded = wide;
  }
  return results;
}

void NoteWrittenCast(const Value* input, Value* result) {
  result->unrounded = nullptr;
  if (IsUnrounded(input) && IsFloat(result->dtype()) && !IsHalf(result->dtype()))
    result->stored_type = input->dtype();
}

Value* Rounded(Value* value) {
  if (IsUnrounded(value)) return Cast(value->unrounded, value->dtype());
  if (!value->stored_type) return value;
  return Cast(Cast(value, *value->stored_type), value->dtype());
}

void ReadAsStored(Graph& graph, Value* output) {
  if (!IsUnrounded(output) || output->producer == nullptr || output->producer->Is("cast")) return;
  Value* copy = std::exchange(output->unrounded, nullptr);
  const auto is_copier = [&](const Node& node) { return &node == copy->producer; };
  const std::vector<Origin> origins = graph.origins();
  graph.InsertBefore(std::ranges::find_if(graph.nodes(), is_copier), output->producer->origins);
  graph.Replace(copy, Widened(output));
  graph.InsertBefore(graph.nodes().end(), origins);
}

}  // namespace infini::engine
