// Builds a message, for a module that has no formatting library.
#pragma once

#include <string>
#include <type_traits>

namespace infini {

// Joins text and integers: StrCat("takes at most ", 8, " axes").
template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::string text;
  const auto append = [&text](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

}  // namespace infini
