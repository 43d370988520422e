#include "engine/exec/plan_cache.h"

#include <algorithm>

#include "base/leaf_lock.h"

namespace infini::engine {
namespace {

// Everything about the imports that a plan depends on.
std::string KeyOf(const std::vector<ImportedValue>& imports) {
  std::string key;
  const auto append = [&](const void* data, size_t bytes) {
    key.append(static_cast<const char*>(data), bytes);
  };
  for (const auto& [binding, elements] : imports) {
    const ops::Layout& layout = binding->operand.layout;
    key += static_cast<char>(binding->device.is_cpu());
    key += static_cast<char>(layout.rank());
    append(layout.shape.data(), layout.rank() * sizeof(int64_t));
    append(layout.strides.data(), layout.rank() * sizeof(int64_t));
    if (elements) append(elements->storage.data(), elements->storage.size());
  }
  return key;
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::Find(const std::string& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

std::shared_ptr<const Plan> PlanCache::Get(const std::vector<ImportedValue>& imports,
                                           ResultPlace result_place) {
  std::string key = KeyOf(imports) + static_cast<char>(result_place);
  // Declared before the lock, so that what they end up holding is destroyed outside it.
  PreparedSteps prepared;
  std::list<Entry> evicted;
  auto lock = LeafLock();
  if (auto plan = Find(key)) return plan;
  prepared = last_prepared_;

  lock.unlock();
  auto plan = std::make_shared<const Plan>(
      MakePlan(program_, stage_, runtime_, imports, result_place, prepared));
  lock.lock();

  last_prepared_.swap(prepared);
  if (!Find(key)) entries_.push_front({std::move(key), plan});
  if (entries_.size() > kCapacity)
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  return plan;
}

}  // namespace infini::engine
