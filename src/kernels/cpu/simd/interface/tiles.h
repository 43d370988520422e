// The GEMM's register tiles. Every tile multiplies 32-bit words, which hold one float32 or several
// narrower values of successive depths. So they all share one form of panel and one blocking loop.
#pragma once

#include "kernels/cpu/simd/interface/integers.h"

namespace infini::cpu {

// A stretch of the GEMM's inner dimension that is contiguous in every row of A, in words.
struct Segment {
  int64_t offset;  // From the row's pointer.
  int64_t depth;
};

// output = clamp(alpha * product + bias + beta * residual). Null pointers leave their term out.
struct Epilogue {
  float alpha;
  float beta;
  const float* bias;
  const float* residual;  // May be the output.
  const Bounds* bounds;
};

enum class GemmResult : uint8_t { kFloats, kSums, kBytes };

// What a product of bytes makes of each filter's sum: (sum + whole_bias) * scale + bias.
struct FilterTerms {
  const int32_t* whole_bias;  // Each bias may be null.
  const float* bias;
  const float* scales;
  bool has_filter_scales;  // Or else one for all.
  GemmResult result;
  QuantizationParameters quantization;  // Of a result in bytes.
};

// How a tile that is not float32 gets the Epilogue's product from its sums:
// (sum - zero * column_sum - column_zero * row_sum + whole_bias) * column_scale * row_scale.
// Each pointer may be null.
struct SumTerms {
  int32_t zero;
  const int32_t* column_sums;
  const int32_t* column_zeros;
  const int32_t* row_sums;
  const int32_t* whole_bias;
  const float* column_scales;
  const float* row_scales;
  GemmResult result;
  QuantizationParameters quantization;  // Of a result in bytes.
};

// For a strip that holds only some rows of the output. Only the tiles with SumTerms read it.
struct RowChoice {
  const int32_t* places;  // Null, or for each row, which one it is in the output and the residual.
  // For floats that were rounded to int16. A row whose sums are too small beside their rounding
  // error is left unwritten, and its place is appended here.
  int32_t** refused;
};

// For a tile that saturates: the weights that packing had to take out of the panel. Each entry is
// its depth and then one vector of words. Those of vector v lie from starts[v] to starts[v + 1],
// counted in words from `starts` itself.
struct Corrections {
  const int32_t* starts;
  const int64_t* offsets;  // By depth: where that word lies in a row of A.
};

// A column of equal tiles of A * panel. Pitches count elements.
struct GemmStrip {
  const float* const* rows;  // Of words, which need not be aligned.
  int64_t row_count;         // A multiple of the tile's.
  const Segment* segments;
  int64_t segment_count;
  const float* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  void* output;
  int64_t output_pitch;
  bool accumulate;  // Adds the floats that the output holds, before the clamp.
  Epilogue epilogue;
  int64_t residual_pitch;
  // Memory to pull into the cache on the way, at most `prefetch_step` bytes per step of depth.
  const char* prefetch;
  int64_t prefetch_step;
  SumTerms terms;
  Corrections corrections;
  RowChoice choice;
};

// What the words of A and B hold. The integers are summed in int32, which wraps around.
enum class Factors : uint8_t { kFloat32, kBFloat16, kInt16, kUInt8ByInt8, kInt8 };

// What a tile needs beyond its instruction set.
enum class Extension : uint8_t {
  kNone,
  kAvxVnni,
  kAvx512Vnni,
  kAvx512Bf16,
  kAmxInt8,
  kAmxBf16,
  kArmDot,
  kArmI8mm,
  kArmBf16,
};

inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxTileRows = 8;

struct GemmTile {
  const char* name;
  Factors factors;
  Extension extension;
  // It multiplies faster than the float32 tile, so it is worth rounding floats for.
  bool beats_float32 = false;
  // If not 0, it needs Corrections: it sums in 16 bits the first two products of so many successive
  // words, and likewise the last two.
  int saturating_words = 0;
  // Both are indexed by the tile's width in vectors less one; `strips` then by its rows less one.
  int64_t rows[kMaxTileVectors] = {};
  void (*strips[kMaxTileVectors][kMaxTileRows])(const GemmStrip&) = {};
};

struct TileList {
  const GemmTile* tiles;  // The slowest first, among those of the same factors.
  int64_t count;
};

struct GemmKernels {
  int64_t lanes;
  int64_t panel_width;  // In words; only a matrix's last panel may be narrower.
  GemmTile float32;
};

}  // namespace infini::cpu
