// The C++ face of a function: Gemm::Call(a, b, y), and Gemm::Make(a, b, y) to prepare it once.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "infini/ops/function.h"
#include "infini/ops/registry.h"

namespace infini::ops {
namespace detail {

// Calls use(ArgumentList). The views made for it live until it returns.
template <typename Use, typename... Values>
decltype(auto) WithArguments(const Use& use, const Values&... values) {
  const auto pass = [&](const auto&... held) -> decltype(auto) {
    const std::array<Argument, sizeof...(Values)> arguments{Argument(held)...};
    return use(ArgumentList(arguments.data(), arguments.size()));
  };
  return pass(Hold(values)...);
}

template <typename T, typename = void>
inline constexpr bool kCanAllocate = false;

template <typename T>
inline constexpr bool kCanAllocate<
    T, std::void_t<decltype(T::Empty(std::declval<const T&>().shape(), DataType(), Device()))>> =
    true;

template <typename T>
inline constexpr bool kHoldsTensor = rt::kIsTensorLike<T>;
template <typename T>
inline constexpr bool kHoldsTensor<std::optional<T>> = kHoldsTensor<T>;

template <typename T>
inline constexpr bool kIsNamedTensor = false;
template <typename T>
inline constexpr bool kIsNamedTensor<NamedValue<T>> = kHoldsTensor<T>;

// Whether a call that starts with `inputs` tensors has no output: it has nothing more, or it ends
// in a setting and names no tensor.
template <typename First, typename... Rest>
constexpr bool LeavesOutOutput(std::size_t inputs) {
  using Last = std::tuple_element_t<sizeof...(Rest), std::tuple<First, Rest...>>;
  return inputs > 0 && kCanAllocate<First> &&
         (1 + sizeof...(Rest) == inputs || !(kHoldsTensor<Last> || ... || kIsNamedTensor<Rest>));
}

template <typename T>
inline constexpr bool kIsOption = std::is_base_of_v<Handle, T> || std::is_base_of_v<Config, T>;

template <typename T>
T EmptyLike(const Tensor& like) {
  using OwnShape = std::decay_t<decltype(std::declval<const T&>().shape())>;
  if constexpr (std::is_constructible_v<OwnShape, const Tensor::Size*, const Tensor::Size*>) {
    return T::Empty(OwnShape(like.shape().begin(), like.shape().end()), like.dtype(),
                    like.device());
  } else {
    return T::Empty(like.shape(), like.dtype(), like.device());
  }
}

}  // namespace detail

// Arguments are tensors (a Tensor, or any class that converts to one), numbers, strings, ranges
// and optionals of these, or Named ones. Every failure is an Error.
template <typename Op>
class Operator {
 public:
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // Where Op::kReturningInputs allows, the output may be left out. It is then made by the first
  // tensor's static Empty(shape, dtype, device), and returned.
  template <typename First, typename... Rest>
  static auto Call(const Handle& handle, const Config& config, const First& first,
                   const Rest&... rest) {
    if constexpr (detail::LeavesOutOutput<First, Rest...>(Op::kReturningInputs)) {
      const PreparedCall call = Prepare(config, first, rest...);
      First output = detail::EmptyLike<First>(call.results().front().like);
      Call(handle, config, first, rest..., Named("out", output));
      return output;
    } else {
      const auto invoke = [&](ArgumentList list) { Invoke(function(), handle, config, list); };
      detail::WithArguments(invoke, first, rest...);
    }
  }

  template <typename First, typename... Rest,
            typename = std::enable_if_t<!detail::kIsOption<First>>>
  static auto Call(const First& first, const Rest&... rest) {
    return Call(Handle(), Config(), first, rest...);
  }

  template <typename Option, typename First, typename... Rest,
            std::enable_if_t<detail::kIsOption<Option> && !detail::kIsOption<First>, int> = 0>
  static auto Call(const Option& option, const First& first, const Rest&... rest) {
    if constexpr (std::is_base_of_v<Handle, Option>) {
      return Call(option, Config(), first, rest...);
    } else {
      return Call(Handle(), option, first, rest...);
    }
  }

  template <typename... Values>
  static std::unique_ptr<Op> Make(const Config& config, const Values&... values) {
    return std::unique_ptr<Op>(new Op(Prepare(config, values...)));
  }

  template <typename First, typename... Rest,
            typename = std::enable_if_t<!std::is_base_of_v<Config, First>>>
  static std::unique_ptr<Op> Make(const First& first, const Rest&... rest) {
    return Make(Config(), first, rest...);
  }

  // The tensors must have the types, shapes and strides that Make saw. Its settings are kept,
  // unless they are all given anew.
  template <typename... Values>
  void operator()(const Handle& handle, const Values&... values) const {
    detail::WithArguments([&](ArgumentList list) { call_.Run(handle, list); }, values...);
  }

  template <typename First, typename... Rest,
            typename = std::enable_if_t<!std::is_base_of_v<Handle, First>>>
  void operator()(const First& first, const Rest&... rest) const {
    (*this)(Handle(), first, rest...);
  }

  std::size_t workspace_size_in_bytes() const { return workspace_bytes_; }

  static std::vector<std::size_t> active_implementation_indices(Device::Type device) {
    return ListImplementations(*function().op, device);
  }

  static void clear_cache() { ClearCache(function()); }

  static const Function& function() {
    static const Function& found = FindFunction(Op::kName);
    return found;
  }

 private:
  friend Op;

  explicit Operator(PreparedCall call)
      : call_(std::move(call)), workspace_bytes_(call_.workspace_size_in_bytes()) {}

  template <typename... Values>
  static PreparedCall Prepare(const Config& config, const Values&... values) {
    const auto prepare = [&](ArgumentList list) { return PreparedCall(function(), config, list); };
    return detail::WithArguments(prepare, values...);
  }

  PreparedCall call_;
  std::size_t workspace_bytes_;
};

}  // namespace infini::ops

// Declares the class of a function, which may be a module's, in any namespace.
#define INFINI_OPERATOR(Class, name) INFINI_RETURNING_OPERATOR(Class, name, 0)

// The same, for one whose Call can make its output when it gets only so many inputs.
// NOLINTBEGIN(bugprone-macro-parentheses): Class is a type.
#define INFINI_RETURNING_OPERATOR(Class, name, inputs)      \
  class Class : public ::infini::ops::Operator<Class> {     \
   public:                                                  \
    static constexpr const char* kName = name;              \
    static constexpr std::size_t kReturningInputs = inputs; \
    using ::infini::ops::Operator<Class>::Operator;         \
  }
// NOLINTEND(bugprone-macro-parentheses)
