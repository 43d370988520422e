// The errors for what only a kernel can find. With these, they read the same on every device.
#pragma once

#include <cstdint>
#include <string>

#include "infini/export.h"

namespace infini::ops {

[[noreturn]] INFINI_API void RefuseIndex(std::int64_t index, std::int64_t size);
[[noreturn]] INFINI_API void RefusePosition(std::int64_t position, std::int64_t table_rows);
[[noreturn]] INFINI_API void RefuseOutOfRange(const std::string& name, std::int64_t value,
                                              std::int64_t highest);
[[noreturn]] INFINI_API void RefuseNonzeroCount(std::int64_t found, std::int64_t expected);
[[noreturn]] INFINI_API void RefuseZeroDivisor();

}  // namespace infini::ops
