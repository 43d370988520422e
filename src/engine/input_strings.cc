#include "engine/input_strings.h"

#include "base/format.h"

namespace infini::engine {
namespace {

ops::Array Interned(const ops::Tensor& strings, ops::StringPool& pool) {
  ops::Array copy = ops::Array::CopyOf(strings);
  auto* elements = reinterpret_cast<ops::String*>(copy.storage.data());
  for (size_t index = 0; index < strings.numel(); ++index) {
    const std::string_view text = ops::TextOf(elements[index]);
    WithContext([&] { return Format("element {}", index); }, [&] { ops::RequireUtf8(text); });
    elements[index] = pool.Intern(text);
  }
  return copy;
}

void InternInput(Datum& input, ops::StringPool& pool) {
  if (input.tensor && input.tensor->operand.dtype == rt::DataType::kString)
    input = Datum::Of(Interned(input.tensor->view(), pool));
  if (!input.sequence) return;
  for (ops::Array& element : *input.sequence) {
    if (element.view.dtype() == rt::DataType::kString) element = Interned(element.view, pool);
  }
}

}  // namespace

void InternInputs(const Interface& interface, std::span<Datum> inputs, ops::StringPool& pool) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    WithContext([&] { return Format("input \"{}\"", interface.InputAt(index).name); },
                [&] { InternInput(inputs[index], pool); });
  }
}

}  // namespace infini::engine
