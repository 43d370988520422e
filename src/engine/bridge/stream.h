#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "infini/rt.h"

namespace infini::engine {

struct GraphCounters {
  std::atomic<size_t> captured = 0;
  std::atomic<size_t> held = 0;
  std::atomic<size_t> failed = 0;
};

// A queue of work on a device, for one thread at a time. It is drained when it is destroyed.
class Stream {
 public:
  // Captured work.
  using Graph = std::shared_ptr<void>;

  explicit Stream(rt::Device device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // The vendor's handle, for work that the next Wait covers.
  void* ForWork() {
    is_busy_ = true;
    return handle_;
  }

  // Later work comes after what another stream of the device holds now.
  void Follow(void* other);
  // It costs nothing if there has been no work since the last one.
  void Wait();

  // Records what `work` queues, and runs none of it. Null if that fails for any reason.
  Graph Capture(const std::function<void()>& work, const std::shared_ptr<GraphCounters>& counters);
  void Replay(const Graph& graph);

 private:
  std::shared_ptr<rt::Driver> driver_;
  int index_;
  void* handle_;
  bool is_busy_ = false;
};

}  // namespace infini::engine
