#include "infini/ops/bad_data.h"

#include "base/format.h"

namespace infini::ops {

void RefuseIndex(int64_t index, int64_t size) {
  Fail("index {} in indices is out of range for an axis of size {}", index, size);
}

void RefusePosition(int64_t position, int64_t table_rows) {
  Fail(Error::Kind::kArgument, "positions holds {}, but the table has {} rows", position,
       table_rows);
}

void RefuseOutOfRange(const std::string& name, int64_t value, int64_t highest) {
  Fail("{} holds {}, which is not from 0 to {}", name, value, highest);
}

void RefuseNonzeroCount(int64_t found, int64_t expected) {
  Fail("count is {}, but {} elements are not zero", expected, found);
}

void RefuseZeroDivisor() { Fail("integer division by zero"); }

}  // namespace infini::ops
