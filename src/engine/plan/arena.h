#pragma once

#include <cstddef>
#include <vector>

namespace infini::engine {

// Memory that is needed from the start of action `first` to the end of action `last`.
struct Lifetime {
  size_t bytes;
  size_t first;
  size_t last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // Aligned like a Buffer.
  size_t bytes = 0;
};

// Blocks whose lifetimes meet never overlap. Takes O(n log n) time.
ArenaLayout LayOutArena(const std::vector<Lifetime>& blocks);

}  // namespace infini::engine
