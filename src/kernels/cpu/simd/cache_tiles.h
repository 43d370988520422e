// The order in which attention reads a paged cache, and its prefetching.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA::serving {

inline constexpr int kQueriesAtOnce = 4;

// The rows of one head, from some position on.
template <typename T>
struct HeadRows {
  const void* const* addresses;
  int64_t offset;
  int64_t size;

  INFINI_INLINE const T* operator[](int64_t index) const {
    return static_cast<const T*>(addresses[index]) + offset;
  }
};

// Asks for the next tile while this one is read `passes` times. It goes row by row at an even pace,
// which the memory serves faster than bursts or columns.
template <typename T>
class TilePrefetcher {
 public:
  TilePrefetcher(HeadRows<T> next, int64_t passes) : next_(next), passes_(passes) {}

  // To be called for each row of each pass.
  INFINI_INLINE void Step() {
    if (++steps_ < passes_) return;
    steps_ = 0;
    const T* row = next_[0];
    ++next_.addresses;
    for (int64_t element = 0; element < next_.size; element += 64 / sizeof(T)) {
      __builtin_prefetch(row + element);
    }
  }

 private:
  HeadRows<T> next_;
  int64_t passes_;
  int64_t steps_ = 0;
};

// Some rows of one head, and the queries that read them.
template <typename T>
struct Tile {
  HeadRows<T> rows;
  int64_t count;
  FewQueries queries;  // Their scores start at the tile's first row.
  TilePrefetcher<T> prefetcher;
};

// Calls visit.operator()<queries>(tile), which reads the tile's rows `passes` times.
template <typename T, typename Visit>
INFINI_INLINE void ForEachTile(const CacheRows& cache, const FewQueries& few, int64_t passes,
                               const Visit& visit) {
  constexpr int64_t kRows = CacheRows::kRowsAtOnce;
  const int64_t all_passes = passes * ((few.count + kQueriesAtOnce - 1) / kQueriesAtOnce);
  for (int64_t begin = 0; begin < cache.count; begin += kRows) {
    const int64_t count = cache.count - begin < kRows ? cache.count - begin : kRows;
    for (int64_t head = 0; head < cache.heads; ++head) {
      const HeadRows<T> rows{cache.rows + begin, head * cache.head_stride, cache.size};
      const HeadRows<T> next =
          head + 1 < cache.heads
              ? HeadRows<T>{rows.addresses, rows.offset + cache.head_stride, cache.size}
              : HeadRows<T>{rows.addresses + count, 0, cache.size};
      Tile<T> tile{rows, count, few, {next, all_passes}};
      for (int64_t first = 0; first < few.count; first += kQueriesAtOnce) {
        const int64_t query = head * few.count + first;
        tile.queries.vectors = few.vectors + query * cache.size;
        tile.queries.scores = few.scores + query * few.score_pitch + begin;
        switch (few.count - first) {
          case 1: visit.template operator()<1>(tile); break;
          case 2: visit.template operator()<2>(tile); break;
          case 3: visit.template operator()<3>(tile); break;
          default: visit.template operator()<kQueriesAtOnce>(tile);
        }
      }
    }
  }
}

}  // namespace infini::cpu::INFINI_ISA::serving
