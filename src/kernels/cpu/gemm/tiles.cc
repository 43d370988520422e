#include "kernels/cpu/gemm/tiles.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"

namespace infini::cpu {
namespace {

// Small whole numbers, which every kind of factor holds and sums exactly. Those of A are positive.
int TrialValue(int64_t line, int64_t k, bool is_signed) {
  return static_cast<int>((line * 37 + k * 11 + line * k * 5) % 61) - (is_signed ? 30 : 0);
}

float TrialWord(Factors factors, int64_t line, int64_t word, bool is_signed) {
  const int64_t count = ValuesPerWord(factors);
  const int64_t bits = 32 / count;
  uint32_t packed = 0;
  for (int64_t index = 0; index < count; ++index) {
    const int value = TrialValue(line, word * count + index, is_signed);
    const uint32_t code = factors == Factors::kBFloat16
                              ? std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16
                              : static_cast<uint32_t>(value) & ((1U << bits) - 1);
    packed |= code << (index * bits);
  }
  return std::bit_cast<float>(packed);
}

// The rows have a gap between two segments, and the sums start from a bias where they are integers.
bool AgreesWithPlainLoop(const GemmTile& tile, int64_t columns) {
  constexpr int64_t kRows = 37;
  constexpr int64_t kWords = 45;
  constexpr int64_t kPitch = kWords + 3;
  constexpr std::array<Segment, 2> kSegments = {{{0, 34}, {37, kWords - 34}}};
  const int64_t width = RoundUp(columns, Simd().gemm->lanes);
  std::vector<float> a(kRows * kPitch);
  std::vector<float> panel(kWords * width);
  std::vector<const float*> rows(kRows);
  for (int64_t word = 0; word < kWords; ++word) {
    const int64_t place = word < kSegments[0].depth ? word : word + kPitch - kWords;
    for (int64_t row = 0; row < kRows; ++row) {
      a[row * kPitch + place] = TrialWord(tile.factors, row, word, false);
      rows[row] = &a[row * kPitch];
    }
    for (int64_t column = 0; column < width; ++column) {
      panel[word * width + column] = TrialWord(tile.factors, column, word, true);
    }
  }

  std::vector<float> products(kRows * columns);
  std::vector<int32_t> bias(columns);
  if (tile.factors != Factors::kBFloat16) std::iota(bias.begin(), bias.end(), -5);
  const std::array<int32_t, kMaxTileVectors + 1> no_corrections{};
  GemmStrip strip{};
  strip.segments = kSegments.data();
  strip.segment_count = kSegments.size();
  strip.panel = panel.data();
  strip.columns = strip.output_pitch = columns;
  strip.epilogue.alpha = 1;
  strip.terms.whole_bias = bias.data();
  strip.corrections.starts = no_corrections.data();
  const TileDeal deal(kRows, columns, tile);
  for (const TileDeal::Strip& part : deal.strips()) {
    strip.rows = &rows[part.first_row];
    strip.output = &products[part.first_row * columns];
    part.Run(kWords, strip);
  }

  for (int64_t index = 0; index < kRows * columns; ++index) {
    int sum = bias[index % columns];
    for (int64_t k = 0; k < kWords * ValuesPerWord(tile.factors); ++k) {
      sum += TrialValue(index / columns, k, false) * TrialValue(index % columns, k, true);
    }
    if (products[index] != static_cast<float>(sum)) return false;
  }
  return true;
}

}  // namespace

int64_t ValuesPerWord(Factors factors) {
  if (factors == Factors::kFloat32) return 1;
  return factors == Factors::kBFloat16 || factors == Factors::kInt16 ? 2 : 4;
}

std::vector<const GemmTile*> NarrowTiles() {
  std::vector<const GemmTile*> tiles;
  for (const GemmTile& tile : std::span(Simd().narrow_tiles->tiles, Simd().narrow_tiles->count)) {
    if (HasExtension(tile.extension)) tiles.push_back(&tile);
  }
  return tiles;
}

bool IsSound(const GemmTile& tile) {
  enum Verdict : uint8_t { kUntried, kSound, kUnsound };
  constexpr size_t kMaxTiles = 16;
  static std::array<std::atomic<Verdict>, kMaxTiles> verdicts;
  std::atomic<Verdict>& verdict = verdicts.at(&tile - Simd().narrow_tiles->tiles);
  if (verdict == kUntried)
    verdict = EnableExtension(tile.extension) &&
                      AgreesWithPlainLoop(tile, Simd().gemm->panel_width) &&
                      AgreesWithPlainLoop(tile, Simd().gemm->lanes / 2 + 1)
                  ? kSound
                  : kUnsound;
  return verdict == kSound;
}

FilterTerms FiltersFrom(int64_t first, FilterTerms terms) {
  if (terms.whole_bias != nullptr) terms.whole_bias += first;
  if (terms.bias != nullptr) terms.bias += first;
  if (terms.has_filter_scales) terms.scales += first;
  return terms;
}

void ApplyFilterTerms(const FilterTerms& terms, GemmStrip& strip) {
  strip.terms.whole_bias = terms.whole_bias;
  strip.terms.column_scales = terms.has_filter_scales ? terms.scales : nullptr;
  strip.terms.result = terms.result;
  strip.terms.quantization = terms.quantization;
  strip.epilogue.alpha = terms.has_filter_scales ? 1 : *terms.scales;
  strip.epilogue.bias = terms.bias;
}

TileDeal::TileDeal(int64_t rows, int64_t columns, const GemmTile& tile) {
  const int64_t width_index = CeilDivide(columns, Simd().gemm->lanes) - 1;
  tiles_ = CeilDivide(rows, tile.rows[width_index]);
  int64_t first_row = 0;
  const auto add = [&](int64_t tiles, int64_t height) {
    if (tiles == 0) return;
    strips_[strip_count_++] = {first_row, tiles * height, tiles,
                               tile.strips[width_index][height - 1]};
    first_row += tiles * height;
  };
  add(rows % tiles_, rows / tiles_ + 1);
  add(tiles_ - rows % tiles_, rows / tiles_);
}

int64_t TileDeal::PrefetchStep(int64_t words, int64_t depth) const {
  constexpr int64_t kCacheLineBytes = 64;
  return std::min(CeilDivide(words * kWordBytes, tiles_ * depth), kCacheLineBytes);
}

}  // namespace infini::cpu
