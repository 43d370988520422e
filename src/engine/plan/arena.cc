#include "engine/plan/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/arithmetic.h"
#include "infini/rt/driver.h"

namespace infini::engine {
namespace {

// Best fit, with neighbouring gaps merged.
class Allocator {
 public:
  size_t size() const { return size_; }

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [gap, offset] = *fit;
      RemoveGap(offset);
      if (gap > bytes) AddGap(offset + bytes, gap - bytes);
      return offset;
    }
    const size_t offset = AbsorbGapBefore(size_);
    size_ = CheckedAdd(static_cast<int64_t>(offset), static_cast<int64_t>(bytes));
    return offset;
  }

  void Return(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (by_offset_.contains(end)) end += RemoveGap(end);
    const size_t begin = AbsorbGapBefore(offset);
    AddGap(begin, end - begin);
  }

 private:
  void AddGap(size_t offset, size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  size_t RemoveGap(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  // Removes the gap that ends at `offset`, if there is one, and gives where the free space starts.
  size_t AbsorbGapBefore(size_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return offset;
    const auto [begin, bytes] = *std::prev(next);
    if (begin + bytes != offset) return offset;
    RemoveGap(begin);
    return begin;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

}  // namespace

ArenaLayout LayOutArena(const std::vector<Lifetime>& blocks) {
  // Within one action, all blocks begin before any ends.
  std::vector<std::tuple<size_t, bool, size_t>> events;
  for (size_t block = 0; block < blocks.size(); ++block) {
    events.emplace_back(blocks[block].first, false, block);
    events.emplace_back(blocks[block].last, true, block);
  }
  std::sort(events.begin(), events.end());

  Allocator allocator;
  ArenaLayout layout{std::vector<size_t>(blocks.size())};
  for (const auto& [action, ends, block] : events) {
    const auto wanted = static_cast<int64_t>(std::max<size_t>(blocks[block].bytes, 1));
    constexpr int64_t kAlignment = rt::Driver::kAlignment;
    const size_t bytes = CheckedAdd(wanted, kAlignment - 1) / kAlignment * kAlignment;
    if (ends) {
      allocator.Return(layout.offsets[block], bytes);
    } else {
      layout.offsets[block] = allocator.Take(bytes);
    }
  }
  layout.bytes = allocator.size();
  return layout;
}

}  // namespace infini::engine
