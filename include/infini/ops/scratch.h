#pragma once

#include <cstddef>

#include "infini/export.h"

namespace infini::ops {

// The places of temporary tensors in a workspace, each aligned as an allocation is.
class INFINI_API Scratch {
 public:
  // Gives the offset. Throws Error if the total overflows.
  std::size_t Reserve(std::size_t bytes);
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

}  // namespace infini::ops
