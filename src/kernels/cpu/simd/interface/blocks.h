// Products with a weight of integers in blocks of 32, for activations in int8 blocks or in float32.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu {

inline constexpr int kValuesPerBlock = 32;

// The first eight are GGUF's, in strips of a vector's lanes of columns. The last two are Panels.
enum BlockFormat : uint8_t {
  kQ4Plain,
  kQ5Plain,
  kQ8Plain,
  kQ4Offset,
  kQ5Offset,
  kQ4K,
  kQ5K,
  kQ6K,
  kUInt4Panels,
  kUInt8Panels,
  kBlockFormatCount
};

// A value is scale * (code - middle) - minimum. A strip is a run of groups, in which each field has
// an entry per lane. A group has a float16 scale, perhaps one for the minima, and then its blocks.
// A block may have its own int8 factors of those two, and then words of four codes each. Codes of 8
// bits fill 8 words. Otherwise the low nibbles of 4 words are the first 16 codes, and the high
// nibbles the rest. Any further bits of word w follow, from bit w * (bits - 4) on of one or two
// more.
struct BlockLayout {
  int bits;
  int middle;
  int blocks_per_group;
  int factors_per_block;  // Of the scale: none, one, or one for each half.
  bool has_minima;
};

inline constexpr BlockLayout kBlockLayouts[kBlockFormatCount] = {
    {4, 8, 1, 0, false}, {5, 16, 1, 0, false}, {8, 128, 1, 0, false}, {4, 0, 1, 0, true},
    {5, 0, 1, 0, true},  {4, 0, 8, 1, true},   {5, 0, 8, 1, true},    {6, 32, 8, 2, false},
    {4, 0, 1, 0, true},  {8, 0, 1, 0, true}};

// One block of one row of A.
struct QuantizedBlock {
  int32_t words[kValuesPerBlock / 4];
  int32_t starts[2];  // -middle * the sum of the codes, for each factor of the scale.
  float scale;
  float sum;  // Of the values.
};

// A few rows of A, one after the other for each block, times one strip.
struct BlockTile {
  static constexpr int64_t kMostRows = 8;

  const void* a;  // QuantizedBlocks, or 32 floats in place of each.
  int64_t rows;   // Those that are written. There are as many as the kernel takes.
  int64_t blocks;
  const uint8_t* strip;
  bool prefetches;
  // These are only for Panels, whose words and numbers have `width` columns in a row.
  int64_t width;
  int64_t blocks_per_scale;
  const void* scales;
  const void* zeros;
  FloatType scale_type;
  FloatType zero_type;

  int64_t columns;
  Epilogue epilogue;  // Its alpha and beta are 1.
  int64_t residual_pitch;
  float* output;
  int64_t output_pitch;
};

struct BlockKernels {
  // For 1, 2, 4 and 8 rows.
  using ByRows = void (*[4])(const BlockTile&);

  // Gives false if a block is not finite, or too small to scale. `step` counts QuantizedBlocks.
  bool (*quantize)(const float* row, int64_t blocks, QuantizedBlock* target, int64_t step);
  ByRows in_integers;
  ByRows with_extension;  // Null if `extension` is none.
  Extension extension;
  void (*one_row_of_floats)(const BlockTile&);
  void (*most_rows_of_floats)(const BlockTile&);
  // One column of a strip, as float32. It reads no field after `prefetches`, so it is not for
  // Panels.
  void (*widen)(const BlockTile&, int64_t lane, float* column);
};

}  // namespace infini::cpu
