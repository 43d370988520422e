#pragma once

#include <cstddef>

#include "infini/rt/buffer.h"

namespace infini::engine {

// Host memory for a large model's many small weights. Side by side they lie on huge pages, and a
// run that streams them all misses the TLB far less often.
class WeightSlabs {
 public:
  struct Place {
    rt::Buffer storage;
    std::byte* data;
  };

  // Where the bytes of `weight` now are.
  Place Keep(const rt::Buffer& weight);
  // Gives the system the memory that the weights have left behind.
  void ReleaseOriginals() const;

 private:
  rt::Buffer slab_;
  size_t used_ = 0;         // Of the slab.
  size_t small_bytes_ = 0;  // Of all small weights so far.
};

}  // namespace infini::engine
