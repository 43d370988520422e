#pragma once

#include <algorithm>

#include "infini/ops/kernel.h"
#include "ops/bad_data.h"

namespace infini::ops {

// What the kernels of extend_cache share.
struct CacheExtension {
  enum Input : size_t { kPast, kNew, kStarts, kLength };

  static constexpr size_t kAxis = 2;

  // A later one would leave a gap after the past entries, or put new ones beyond the length.
  static int64_t LastStart(const Problem& problem) {
    return std::min(problem.input(kPast).shape()[kAxis],
                    problem.input(kLength).values[0] - problem.input(kNew).shape()[kAxis]);
  }

  static void RefuseStart(int64_t start, int64_t last) {
    RefuseOutOfRange("a past length", start, last);
  }
};

}  // namespace infini::ops
