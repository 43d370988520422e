#include "engine/run/selections.h"

#include <algorithm>

#include "base/leaf_lock.h"
#include "engine/compile/selection.h"

namespace infini::engine {

std::shared_ptr<const Executor> Selections::For(const std::vector<bool>& is_wanted) const {
  {
    const auto lock = LeafLock();
    const auto found = std::ranges::find(entries_, is_wanted, &Entry::is_wanted);
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->executor;
    }
  }
  auto executor = std::make_shared<const Executor>(
      std::make_shared<const Program>(SelectOutputs(whole_.program(), is_wanted)),
      whole_.runtime());
  std::list<Entry> evicted;  // Declared before the lock, so that it is destroyed outside it.
  const auto lock = LeafLock();
  entries_.push_front({is_wanted, executor});
  if (entries_.size() > kCapacity) evicted.splice(evicted.end(), entries_, --entries_.end());
  return executor;
}

void Selections::Clear() const {
  std::list<Entry> evicted;
  const auto lock = LeafLock();
  evicted.swap(entries_);
}

}  // namespace infini::engine
