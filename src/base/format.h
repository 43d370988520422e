// Messages and errors, for the inside of every layer.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "infini/error.h"

namespace infini {

// Out of line, so that fmt's formatting code is compiled once per library.
std::string FormatArguments(fmt::string_view text, fmt::format_args arguments);

template <typename... Args>
std::string Format(fmt::format_string<const Args&...> text, const Args&... args) {
#if FMT_VERSION >= 100000
  return FormatArguments(text.get(), fmt::make_format_args(args...));
#else
  return FormatArguments(text, fmt::make_format_args(args...));
#endif
}

template <typename... Args>
[[noreturn]] void Fail(Error::Kind kind, fmt::format_string<const Args&...> text,
                       const Args&... args) {
  throw Error(Format<Args...>(text, args...), kind);
}

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<const Args&...> text, const Args&... args) {
  throw Error(Format<Args...>(text, args...));
}

// Calls `work`, and gives `kind` to any Error that it throws without one.
template <typename Work>
decltype(auto) WithKind(Error::Kind kind, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kOther) throw;
    throw Error(error.what(), kind);
  }
}

// Calls `work`, and puts `describe()` in front of the message of any Error that it throws.
template <typename Describe, typename Work>
decltype(auto) WithContext(const Describe& describe, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Error& error) {
    throw Error(std::string(describe()) + ": " + error.what(), error.kind(), error.vendor_code());
  }
}

// For cleaning up in a destructor or after another failure, where an Error has nowhere to go.
template <typename Work>
void IgnoringErrors(const Work& work) noexcept {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

template <typename Range, typename ToText>
std::string Join(const Range& items, const ToText& to_text, const char* separator = ", ") {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text += before;
    text += to_text(item);
    before = separator;
  }
  return text;
}

template <typename Range>
std::string Join(const Range& items) {
  return Join(items, [](const auto& item) { return Format("{}", item); });
}

// "[2, 3]"
template <typename Range>
std::string ListText(const Range& items) {
  return "[" + Join(items) + "]";
}

}  // namespace infini
