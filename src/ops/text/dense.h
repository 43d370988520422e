// Access to the dense host tensors that text operators take and give.
#pragma once

#include <algorithm>
#include <span>

#include "infini/ops/text.h"

namespace infini::ops::text {

using Arrays = std::vector<Array>;

inline bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// The start of a string, in quotes, for a message.
std::string Quoted(String string);

template <typename T>
std::span<T> Elements(const Array& array) {
  return {static_cast<T*>(const_cast<void*>(array.view.data())), array.view.numel()};
}

inline Array NewArray(DataType dtype, const Sizes& shape) {
  return Array::Empty(dtype, Layout::Dense(shape));
}

// An array of the same shape, with function(element) for each element.
template <typename From, typename Function>
Array Mapped(const Array& input, DataType dtype, const Function& function) {
  Array output = NewArray(dtype, input.view.shape());
  using To = std::invoke_result_t<Function, From>;
  std::ranges::transform(Elements<From>(input), Elements<To>(output).begin(), function);
  return output;
}

}  // namespace infini::ops::text
