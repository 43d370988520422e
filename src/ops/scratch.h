#pragma once

#include "base/arithmetic.h"
#include "infini/rt/driver.h"

namespace infini::ops {

// The places of temporary tensors in a workspace, each aligned as an allocation is.
class Scratch {
 public:
  // Gives the offset.
  size_t Reserve(size_t bytes) {
    const size_t offset = bytes_;
    bytes_ = CheckedAdd(static_cast<int64_t>(offset),
                        static_cast<int64_t>(RoundUp(bytes, rt::Driver::kAlignment)));
    return offset;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace infini::ops
