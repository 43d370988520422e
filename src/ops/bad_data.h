// The errors for what only a kernel can find. They read the same on every device.
#pragma once

#include <cstdint>
#include <string>

#include "base/format.h"

namespace infini::ops {

[[noreturn]] inline void RefuseIndex(int64_t index, int64_t size) {
  Fail("index {} in indices is out of range for an axis of size {}", index, size);
}

[[noreturn]] inline void RefusePosition(int64_t position, int64_t table_rows) {
  Fail(Error::Kind::kArgument, "positions holds {}, but the table has {} rows", position,
       table_rows);
}

[[noreturn]] inline void RefuseOutOfRange(const std::string& name, int64_t value, int64_t highest) {
  Fail("{} holds {}, which is not from 0 to {}", name, value, highest);
}

[[noreturn]] inline void RefuseNonzeroCount(int64_t found, int64_t expected) {
  Fail("count is {}, but {} elements are not zero", expected, found);
}

[[noreturn]] inline void RefuseZeroDivisor() { Fail("integer division by zero"); }

}  // namespace infini::ops
