#include "engine/plan/memory_pool.h"

#include <algorithm>

namespace infini::engine {
namespace {

// A block serves requests down to this fraction of its size, so one large run is not paid for ever.
constexpr size_t kMaxWaste = 8;
constexpr size_t kNegligibleBytes = size_t{1} << 20;
constexpr size_t kMaxSpareBytes = size_t{64} << 20;
constexpr int kMaxIdleRuns = 16;

}  // namespace

MemoryPool::Lease MemoryPool::Take(size_t bytes, rt::Device device, bool is_pinned) {
  const auto is_free = [&](const Block& block) {
    return block.device == device && block.is_pinned == is_pinned && block.buffer.use_count() == 1;
  };
  Block* best = nullptr;
  for (Block& block : blocks_) {
    const size_t size = block.buffer->size();
    const bool fits = size >= bytes && size / kMaxWaste <= std::max(bytes, kNegligibleBytes);
    if (fits && is_free(block) && (best == nullptr || size < best->buffer->size())) best = &block;
  }
  if (best == nullptr) {
    // The new block supersedes smaller ones, but those of this run may still have work queued.
    const size_t outgrown = std::erase_if(blocks_, [&](const Block& block) {
      return is_free(block) && block.idle_runs > 0 && block.buffer->size() < bytes;
    });
    // Shapes that have grown are likely to grow again.
    const size_t spare = outgrown > 0 ? std::min(bytes / 2, kMaxSpareBytes) : 0;
    const auto buffer = std::make_shared<rt::Buffer>(
        is_pinned ? rt::Buffer::Pinned(bytes + spare, device) : rt::Buffer(bytes + spare, device));
    best = &blocks_.emplace_back(Block{buffer, device, is_pinned});
  }
  best->idle_runs = 0;
  return best->buffer;
}

void MemoryPool::EndRun() {
  for (Block& block : blocks_) {
    ++block.idle_runs;
  }
  std::erase_if(blocks_, [](const Block& block) { return block.idle_runs > kMaxIdleRuns; });
}

}  // namespace infini::engine
