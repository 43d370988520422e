#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/run/executor.h"

namespace infini::engine {

// An executor for each of the sets of outputs that were most recently asked for. Any thread may
// call it.
class Selections {
 public:
  explicit Selections(const Executor& whole) : whole_(whole) {}

  std::shared_ptr<const Executor> For(const std::vector<bool>& is_wanted) const;
  void Clear() const;

 private:
  static constexpr size_t kCapacity = 8;

  struct Entry {
    std::vector<bool> is_wanted;
    std::shared_ptr<const Executor> executor;
  };

  const Executor& whole_;
  mutable std::list<Entry> entries_;  // Guarded by the LeafLock.
};

}  // namespace infini::engine
