#include "infini/ops/scratch.h"

#include "base/arithmetic.h"
#include "infini/rt/driver.h"

namespace infini::ops {

size_t Scratch::Reserve(size_t bytes) {
  const size_t offset = bytes_;
  bytes_ = CheckedAdd(static_cast<int64_t>(offset),
                      static_cast<int64_t>(RoundUp(bytes, rt::Driver::kAlignment)));
  return offset;
}

}  // namespace infini::ops
