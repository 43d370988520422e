#include "engine/run/graph_cache.h"

#include <algorithm>

namespace infini::engine {

GraphCache::Entry* GraphCache::NoteRun(const Key& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return &entries_.front();
  }
  if (seen_once_.remove(key) == 0) {
    seen_once_.push_front(key);
    if (seen_once_.size() > kCapacity) seen_once_.pop_back();
    return nullptr;
  }
  entries_.push_front({key});
  if (entries_.size() > kCapacity) entries_.pop_back();
  return &entries_.front();
}

}  // namespace infini::engine
