// The ways to store a weight in fewer bits than it is computed in. One table describes them all.
//
// An encoded weight stands for a float32 matrix [rows, k]. An operator that takes one has three
// inputs for it (values, scales and zeros) and three attributes ("encoding", "k" and "block_size").
// Each row is encoded on its own, so rows can be looked up, split and joined as they are stored.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "infini/ops/schemas/schema.h"

namespace infini::ops {

// A group of GGUF's integers, whose value i is scale * scale_factors[i / n] * (codes[i] - middle) -
// minimum * minimum_factors[i / n]. Its format says which of these it has, and what n and middle
// are.
struct IntegerGroup {
  std::uint16_t scale;  // These two are the bits of a float16.
  std::uint16_t minimum;
  std::int8_t scale_factors[16];
  std::int8_t minimum_factors[8];
  std::uint8_t codes[256];
};

struct Encoding {
  enum class Scaling {
    // A float type, or blocks that hold their own scales, as in GGUF.
    kNone,
    // (value - zero) * scale, with scales and zeros of [rows, blocks]. The values of a row are
    // padded to whole blocks of "block_size".
    kPerBlock,
    // For integer matmul, which scales the int32 sums of each row. There are no zeros.
    kPerRow,
  };

  // Bounds on the groups of all encodings. Every group's number of values divides the first.
  static constexpr int kMaxGroupValues = 256;
  static constexpr int kMaxGroupBytes = 292;
  static constexpr int kMxBlockSize = 32;

  std::string_view name;
  // A row is a run of groups, each of which holds so many values in so many elements of `storage`.
  DataType storage;
  int group_values;
  int group_elements;
  // One value of a group, before any scaling from outside it.
  float (*value_at)(const std::uint8_t* group, int index);
  Scaling scaling = Scaling::kNone;
  float default_zero = 0;  // Where no zeros are given.
  // As in OCP's MX formats: blocks of kMxBlockSize, scales of float8_e8m0fnu, and no zeros.
  bool is_microscaled = false;
  // For a kernel that multiplies the integers. Not every encoding has it.
  void (*split)(const std::uint8_t* group, IntegerGroup& parts) = nullptr;

  // The bits that a value takes, rounded down.
  int bits() const { return group_elements * static_cast<int>(SizeOf(storage)) * 8 / group_values; }
};

// By a name such as "bfloat16", "uint4" or "gguf:q4_k". Throws Error that lists those there are.
INFINI_API const Encoding& FindEncoding(std::string_view name);
// The one that an operator's attributes name. Null if its inputs are plain tensors.
INFINI_API const Encoding* EncodingOf(const Attributes& attributes);

// For the integers of any width, those of 4 and 2 bits included.
inline bool HasSignedValues(DataType dtype) {
  return IsSignedInteger(dtype) || dtype == DataType::kInt4 || dtype == DataType::kInt2;
}

// The positions of a weight's parts among an operator's inputs.
struct WeightInputs {
  std::size_t values;
  std::size_t scales;
  std::size_t zeros;
};

// The encoded weight of a problem.
struct INFINI_API EncodedWeight {
  EncodedWeight(const Problem& problem, WeightInputs positions);

  bool has_blocks() const { return encoding->scaling == Encoding::Scaling::kPerBlock; }

  const Encoding* encoding;
  WeightInputs inputs;
  std::int64_t rows;
  std::int64_t k;
  std::int64_t block_size;
};

}  // namespace infini::ops

namespace infini::schema {

// The rows of an encoded weight as float32: those at the indices, or else all.
struct GetRows {
  static constexpr const char* kName = "get_rows";
  enum Input : std::size_t { kWeight, kScales, kZeros, kIndices };
  static constexpr ops::WeightInputs kWeightInputs = {kWeight, kScales, kZeros};
  static Parameters Inputs() {
    return {{"weight"}, Optional("scales"), Optional("zeros"), Optional("indices")};
  }
};

}  // namespace infini::schema
