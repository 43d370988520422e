// Packed weights of any encoding, which become float32 in registers.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// What a 32-bit word of a packed B holds: one column's values at this many successive depths,
// from the low bits up. Two float16 depths lie a vector apart instead, as the hardware widens them.
enum WordFormat : uint8_t {
  kOneFloat32,
  kTwoFloat16,
  kTwoBFloat16,
  kFourUInt8,
  kEightUInt4,
  kSixteenUInt2,
  kWordFormatCount
};

inline constexpr int kValuesPerWord[kWordFormatCount] = {1, 2, 2, 4, 8, 16};

// A packed B: a row of panels, each [word_rows][width]. The scales and zeros of quantised values
// are panels too, each [blocks][width].
struct Panels {
  WordFormat format = kOneFloat32;
  int64_t columns = 0;
  int64_t word_rows = 0;
  int64_t blocks = 1;
  FloatType scale_type = kFloat32;
  FloatType zero_type = kFloat32;
  const uint32_t* words = nullptr;
  const void* scales = nullptr;
  const void* zeros = nullptr;  // Null for the middle of the range.
};

// Staged rows of A, and their sums. Both have room for an even number of rows.
struct PanelRows {
  const float* staged;
  int64_t staged_pitch;
  float* sums;
  int64_t sums_pitch;
  int64_t count;
};

struct PanelKernels {
  // The row times some panels, to whole vectors of sums. `sums` is that of panel 0.
  using Multiply = void (*)(const Panels&, const float* staged, int64_t first_panel,
                            int64_t end_panel, float* sums);

  // One row of A as both forms want it: two floats per value of a column, and one per block. Gives
  // whether the row is even enough for `multiply`.
  bool (*stage_row)(const Panels&, const float* row, int64_t depth, float* staged);
  // It takes each block's zero point off that block's sum. So a large value leaves a rounding error
  // even where its weight is 0, and an infinity gives NaN.
  Multiply multiply;
  // It dequantises each weight first, which is slower.
  Multiply multiply_decoded;
  // Several rows, each of which is summed as `multiply` sums it. Null unless the format has 16
  // bits: float32 needs no widening, and integers are widened once for all rows.
  void (*multiply_rows)(const Panels&, const PanelRows&, int64_t first_panel, int64_t end_panel);
  // Some word rows of one panel, as float32.
  void (*widen)(const Panels&, int64_t panel, int64_t first_row, int64_t end_row, float* wide);
};

}  // namespace infini::cpu
