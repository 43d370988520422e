#pragma once

#include <algorithm>
#include <vector>

#include "infini/rt/buffer.h"

namespace infini::engine {

// Host memory for outputs. A large block that its caller has let go of serves a later run, since
// fresh pages from the system can cost several times as much as computing their contents.
class ResultBuffers {
 public:
  rt::Buffer Take(size_t bytes) {
    constexpr size_t kLargeBytes = size_t{128} * 1024;
    if (bytes < kLargeBytes) return rt::Buffer(bytes);
    for (Entry& entry : entries_) {
      if (entry.buffer.size() != bytes || entry.buffer.is_shared()) continue;
      entry.age = 0;
      return entry.buffer;
    }
    // The shapes have changed, so what is free would only add to the peak.
    std::erase_if(entries_, [](const Entry& entry) { return !entry.buffer.is_shared(); });
    return entries_.emplace_back(rt::Buffer(bytes)).buffer;
  }

  // A caller often holds one run's outputs until the next has ended, so two sets take turns.
  void EndRun() {
    for (Entry& entry : entries_) {
      ++entry.age;
    }
    std::erase_if(entries_, [](const Entry& entry) { return entry.age > 2; });
  }

 private:
  struct Entry {
    explicit Entry(rt::Buffer memory) : buffer(std::move(memory)) {}

    rt::Buffer buffer;
    int age = 0;  // In runs.
  };

  std::vector<Entry> entries_;
};

}  // namespace infini::engine
