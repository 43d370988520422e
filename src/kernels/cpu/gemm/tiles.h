// Which of the GEMM's tiles this CPU runs, and how rows are dealt out to one.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

inline constexpr int64_t kWordBytes = 4;

int64_t ValuesPerWord(Factors factors);

// Those besides float32's that this CPU has the instructions for, the slowest first.
std::vector<const GemmTile*> NarrowTiles();
// Whether the tile gives a plain loop's sums on a small product. That is tried at the first call.
bool IsSound(const GemmTile& tile);

FilterTerms FiltersFrom(int64_t first, FilterTerms terms);
// Sets all that they decide of the strip's sum terms and epilogue.
void ApplyFilterTerms(const FilterTerms& terms, GemmStrip& strip);

// Rows dealt out evenly to the tiles for one panel, since a last tile of one or two rows would
// stall on latency. That makes one strip of taller tiles and one of shorter ones.
class TileDeal {
 public:
  struct Strip {
    int64_t first_row;
    int64_t rows;
    int64_t tiles;
    void (*compute)(const GemmStrip&);

    // It goes through so many words, and leaves the strip's prefetching where the next goes on.
    void Run(int64_t depth, GemmStrip& strip) const {
      strip.row_count = rows;
      compute(strip);
      strip.prefetch += strip.prefetch_step * depth * tiles;
    }
  };

  TileDeal(int64_t rows, int64_t columns, const GemmTile& tile = Simd().gemm->float32);

  std::span<const Strip> strips() const { return {strips_.data(), strip_count_}; }
  // With which the tiles, going through `depth`, share the fetching of so many words.
  int64_t PrefetchStep(int64_t words, int64_t depth) const;

 private:
  int64_t tiles_;
  std::array<Strip, 2> strips_{};
  size_t strip_count_ = 0;
};

}  // namespace infini::cpu
