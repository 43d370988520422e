#pragma once

#include <atomic>

#include "base/format.h"

namespace infini::engine {

// Marks an object that serves one call at a time as in use. A second caller gets an Error.
class ExclusiveUse {
 public:
  ExclusiveUse(std::atomic<bool>& is_in_use, const char* object) : is_in_use_(is_in_use) {
    if (is_in_use_.exchange(true)) Fail("the {} is in use; give each thread its own", object);
  }
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { is_in_use_ = false; }

 private:
  std::atomic<bool>& is_in_use_;
};

}  // namespace infini::engine
