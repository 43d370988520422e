#pragma once

#include <memory>
#include <vector>

#include "infini/rt.h"

namespace infini::engine {

// The working memory of one execution context. Blocks are reused from stage to stage and from run
// to run, and go back to the system once the recent runs have had no use for them.
class MemoryPool {
 public:
  // The block is in use while any copy of the lease exists. All work on it goes to one stream, so
  // it may be leased again before that work is done.
  using Lease = std::shared_ptr<const rt::Buffer>;

  Lease Take(size_t bytes, rt::Device device) { return Take(bytes, device, false); }
  // The host writes to this, so the stream must have finished with it before it is released.
  Lease TakePinned(size_t bytes, rt::Device device) { return Take(bytes, device, true); }

  // The stream must be idle.
  void EndRun();

 private:
  struct Block {
    Lease buffer;
    rt::Device device;
    bool is_pinned;
    int idle_runs = 0;
  };

  Lease Take(size_t bytes, rt::Device device, bool is_pinned);

  std::vector<Block> blocks_;
};

}  // namespace infini::engine
