// The arguments of an eager call, in the one form that C++, Python and C all reduce theirs to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "infini/ops/attributes.h"
#include "infini/ops/layout.h"

namespace infini::ops {

template <typename Value>
struct NamedValue {
  std::string_view name;
  Value value;
};

// It borrows tensors, lists and text from what it was made of.
struct Argument {
  enum class Kind : std::uint8_t {
    kNone,
    kTensor,
    kTensors,
    kInt,
    kFloat,
    kString,
    kInts,
    kFloats,
  };

  Argument(std::nullopt_t = std::nullopt) {}
  Argument(std::nullptr_t) {}
  Argument(const Tensor& tensor) : kind(Kind::kTensor), items(&tensor), count(1) {}
  Argument(const std::vector<Tensor>& tensors) : Argument(Kind::kTensors, tensors) {}
  Argument(const Sizes& integers) : Argument(Kind::kInts, integers) {}
  Argument(const Floats& floats) : Argument(Kind::kFloats, floats) {}
  Argument(std::string_view text) : Argument(Kind::kString, text) {}
  Argument(DataType dtype) : Argument(NameOf(dtype)) {}

  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Argument(Number number) {
    if constexpr (std::is_integral_v<Number>) {
      integer = static_cast<std::int64_t>(+number);  // An int8 is a number too.
      kind = Kind::kInt;
      if (std::is_signed_v<Number> || integer >= 0) return;
    }
    // An integer that is too large for an int64 must not wrap around.
    kind = Kind::kFloat;
    real = static_cast<double>(number);
  }

  template <typename Value>
  Argument(const std::optional<Value>& value) {
    if (value) *this = Argument(*value);
  }

  template <typename Value>
  Argument(const NamedValue<Value>& named) : Argument(named.value) {
    name = named.name;
  }

  template <typename Item>
  rt::ListView<Item> list() const {
    return {static_cast<const Item*>(items), count};
  }

  bool holds_tensors() const { return kind == Kind::kTensor || kind == Kind::kTensors; }

  Kind kind = Kind::kNone;
  bool is_read_only = false;
  std::string_view name;  // Empty for a positional argument.
  std::int64_t integer = 0;
  double real = 0;
  const void* items = nullptr;
  std::size_t count = 0;

 private:
  template <typename List>
  Argument(Kind list_kind, const List& values)
      : kind(list_kind), items(values.data()), count(values.size()) {}
};

using ArgumentList = rt::ListView<Argument>;

namespace detail {

template <typename T>
inline constexpr bool kIsOptional = false;
template <typename T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <typename T>
auto FirstItem(const T& range, int) -> decltype(*std::begin(range));
template <typename T>
void FirstItem(const T& other, ...);

// void for anything but a range.
template <typename T>
using ItemOf = std::decay_t<decltype(FirstItem(std::declval<const T&>(), 0))>;

// A caller's value in a type that an Argument can borrow from.
template <typename T>
decltype(auto) Hold(const T& value) {
  if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, std::vector<Tensor>> ||
                std::is_null_pointer_v<T>) {  // NOLINT(bugprone-branch-clone): order matters.
    return (value);
  } else if constexpr (rt::kIsTensorLike<T>) {
    return Tensor(value);
  } else if constexpr (kIsOptional<T>) {
    using Held = std::optional<std::decay_t<decltype(Hold(*value))>>;
    return value ? Held(Hold(*value)) : Held();
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (rt::kIsTensorLike<ItemOf<T>>) {
    return std::vector<Tensor>(std::begin(value), std::end(value));
  } else if constexpr (std::is_integral_v<ItemOf<T>>) {
    return Sizes(value);
  } else if constexpr (std::is_floating_point_v<ItemOf<T>>) {
    return Floats(std::begin(value), std::end(value));
  } else {
    return (value);
  }
}

}  // namespace detail

// Passes an argument by name: Conv::Call(x, w, Named("strides", Ints{2, 2}), Named("out", y)).
template <typename T>
auto Named(std::string_view name, const T& value) {
  return NamedValue<std::decay_t<decltype(detail::Hold(value))>>{name, detail::Hold(value)};
}

}  // namespace infini::ops
