#include "engine/graph/text.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

DataType WidestLike(DataType dtype) {
  if (IsFloat(dtype) || IsStorageFloat(dtype)) return DataType::kFloat64;
  return dtype == DataType::kUInt64 ? dtype : DataType::kInt64;
}

}  // namespace

ops::String Intern(Graph& graph, std::string_view text) {
  ops::RequireUtf8(text);
  return graph.strings().Intern(text);
}

Array InternedArray(Graph& graph, const std::vector<std::string_view>& texts, const Sizes& shape) {
  Array array = Array::Empty(DataType::kString, ops::Layout::Dense(shape));
  std::ranges::transform(texts, reinterpret_cast<ops::String*>(array.storage.data()),
                         [&](std::string_view text) { return Intern(graph, text); });
  return array;
}

Term StringList(Graph& graph, const std::vector<std::string_view>& texts) {
  return graph.Constant(InternedArray(graph, texts, {std::ssize(texts)}));
}

Term AsCodes(Term x) {
  return x.dtype() == DataType::kString ? x.Apply("bit_cast", {{"to", "int64"}}) : x;
}

Term AsSortKeys(Term x) {
  return x.dtype() == DataType::kString ? MapText(ops::text::SortKeys(), {x}, DataType::kInt64) : x;
}

Term CastText(Term x, DataType to) {
  if (x.dtype() == to) return x;
  if (to == DataType::kString)
    return MapText(ops::text::FormatNumbers(), {x.Cast(WidestLike(x.dtype()))}, to);
  return MapText(ops::text::ParseNumbers(WidestLike(to)), {x}, WidestLike(to)).Cast(to);
}

Terms ApplyText(ops::TextOperator op, const Terms& inputs, const std::vector<ValueType>& outputs) {
  if (!std::ranges::all_of(inputs, [](Term input) { return input->is_tensor(); }))
    Fail("it needs a tensor, but got a sequence or an optional");
  const auto depth = [](Term input) { return input.graph().depth(); };
  Graph& graph = std::ranges::max(inputs, {}, depth).graph();
  graph.budget().SpendOnGraph(op.held_bytes);
  graph.strings();  // The run must have a pool.
  const std::vector<Value*> results =
      graph.AddControlFlow(ControlFlow::kText, {inputs.begin(), inputs.end()}, outputs);
  results[0]->producer->text = std::make_shared<const ops::TextOperator>(std::move(op));
  return {results.begin(), results.end()};
}

Term MapText(ops::TextOperator op, const Terms& inputs, DataType result) {
  return ApplyText(std::move(op), inputs, {{{result, inputs[0]->info.shape}}})[0];
}

}  // namespace infini::engine
