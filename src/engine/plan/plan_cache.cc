#include "engine/plan/plan_cache.h"

#include <algorithm>

#include "base/leaf_lock.h"

namespace infini::engine {
namespace {

// Everything that a plan depends on.
void WriteKey(const std::vector<ImportedValue>& imports, ResultPlace result_place,
              std::string& key) {
  key.assign(1, static_cast<char>(result_place));
  const auto append = [&](const void* data, size_t bytes) {
    key.append(static_cast<const char*>(data), bytes);
  };
  for (const auto& [binding, elements, capacity] : imports) {
    const ops::Layout& layout = binding->operand.layout;
    key += static_cast<char>(binding->device.is_cpu());
    key += static_cast<char>(layout.rank());
    append(layout.shape.data(), layout.rank() * sizeof(int64_t));
    append(layout.strides.data(), layout.rank() * sizeof(int64_t));
    key += static_cast<char>(capacity ? capacity->axis + 1 : 0);
    if (capacity) append(&capacity->spare, sizeof(int64_t));
    if (elements) append(elements->storage.data(), elements->storage.size());
  }
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::Find(const std::string& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

// Lengths that only grow never come again. Their plans cost less to free while they are still in
// the processor's caches, but a few stay, so that shapes which do recur are found.
bool PlanCache::IsLatestUnlikelyToRecur() const {
  constexpr size_t kOneKeptOf = 8;
  return misses_in_a_row_ > kCapacity && misses_in_a_row_ % kOneKeptOf != 0 && !entries_.empty();
}

Plan PlanCache::Make(const std::vector<ImportedValue>& imports, ResultPlace result_place,
                     Draft& draft) const {
  if (draft.planner) {
    std::optional<Plan> revised = draft.planner->Revise(imports, result_place, draft.prepared);
    if (revised) return std::move(*revised);
  }
  const bool is_first = draft.prepared.empty();
  draft.prepared.resize(stage_.end - stage_.begin);
  draft.planner = std::make_unique<Planner>(program_, stage_, runtime_, imports, result_place);
  Plan plan = draft.planner->Run(draft.prepared);
  if (is_first) draft.planner.reset();
  return plan;
}

// A run on the CPU evicts the planner from the CPU's caches, and those misses dominate planning.
std::list<PlanCache::Entry> PlanCache::MakeAhead(const std::vector<ImportedValue>& imports,
                                                 ResultPlace result_place, Draft& draft) const {
  std::list<Entry> ahead;
  if (!runtime_.device().is_cpu()) return ahead;
  try {
    draft.growth.Extrapolate(imports, [&](const std::vector<ImportedValue>& later) {
      ahead.push_back({"", std::make_shared<const Plan>(Make(later, result_place, draft))});
      WriteKey(later, result_place, ahead.back().key);
    });
  } catch (const std::exception&) {
    draft = {};  // The run that has those shapes will report it, if there is one.
  }
  return ahead;
}

std::shared_ptr<const Plan> PlanCache::Get(const std::vector<ImportedValue>& imports,
                                           ResultPlace result_place, std::string& key) {
  WriteKey(imports, result_place, key);
  {
    const auto lock = LeafLock();
    if (auto plan = Find(key)) {
      misses_in_a_row_ = 0;
      return plan;
    }
  }
  // Declared before the lock, so that what they end up holding is destroyed outside it.
  Draft draft;
  std::list<Entry> evicted;
  auto lock = LeafLock();
  std::swap(draft, draft_);

  lock.unlock();
  auto plan = std::make_shared<const Plan>(Make(imports, result_place, draft));
  std::list<Entry> ahead = MakeAhead(imports, result_place, draft);
  lock.lock();

  std::swap(draft, draft_);
  ++misses_in_a_row_;
  if (IsLatestUnlikelyToRecur()) evicted.splice(evicted.end(), entries_, entries_.begin());
  if (!Find(key)) entries_.push_front({key, plan});
  entries_.splice(entries_.begin(), ahead);
  while (entries_.size() > kCapacity) {
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
  return plan;
}

}  // namespace infini::engine
