// This file alone holds fmt's implementation, so nothing links against libfmt.
#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

namespace infini {

std::string FormatArguments(fmt::string_view text, fmt::format_args arguments) {
  return fmt::vformat(text, arguments);
}

}  // namespace infini
