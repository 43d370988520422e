// The panels in which the microkernels read an encoded weight, with its scales and zeros.
#pragma once

#include <array>

#include "infini/ops/schemas/encodings.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/gemm/matrix_product.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {

// The encodings that have microkernels, and the name of each kernel.
struct PanelEncoding {
  std::string_view encoding;
  WordFormat format;
  std::string_view family;
};

inline constexpr auto kPanelEncodings = std::to_array<PanelEncoding>({
    {"float32", kOneFloat32, "float32_panels"},
    {"float16", kTwoFloat16, "float16_panels"},
    {"bfloat16", kTwoBFloat16, "bfloat16_panels"},
    {"uint8", kFourUInt8, "int8_panels"},
    {"uint4", kEightUInt4, "int4_panels"},
    {"uint2", kSixteenUInt2, "int2_panels"},
});

enum WeightPart : size_t { kValues, kBlockScales, kBlockZeros, kPartCount };

// Where the elements of a weight, or of its scales or zeros, lie in their panels. Its rows may be
// several equal groups, each of which then has panels of its own.
class PanelOrder {
 public:
  // One row of a group, which is a column of a panel.
  struct Column {
    int64_t start;
    int64_t word_pitch;
    int64_t step;  // Within a word.
    int shift;     // A word holds 1 << shift elements.

    int64_t OffsetOf(int64_t index) const {
      return start + (index >> shift) * word_pitch + (index & ((1 << shift) - 1)) * step;
    }
  };

  PanelOrder(WeightPart part, rt::DataType dtype, const Sizes& shape, int64_t groups);

  rt::DataType dtype() const { return dtype_; }
  int64_t rows() const { return rows_; }  // Of a group.
  int64_t word_rows() const { return word_rows_; }
  size_t group_bytes() const { return group_bytes_; }
  size_t bytes() const { return groups_ * group_bytes_; }

  Column ColumnOf(int64_t row) const;
  void Pack(const void* source, const Sizes& strides, void* packed) const;

 private:
  template <typename Element>
  void PackGroup(const Element* source, const Sizes& strides, Element* packed) const;

  rt::DataType dtype_;
  int64_t groups_;
  int64_t rows_;
  int64_t length_;
  int64_t per_word_;
  int64_t word_rows_;
  size_t group_bytes_;
};

// Offers to pack each part of the weight.
Support SupportOfWeight(WordFormat format, const Signature& signature, ops::WeightInputs inputs,
                        int64_t groups = 1);

// Adds the layouts of a matmul's other inputs to the Support of its weight.
Support WithRowsOfMatMul(Support support);
// For another kernel of matmul that would serve the problem no better. Reports name this one.
PreparedKernel PrepareUnroundedPanels(const PanelEncoding& encoding, const Problem& problem);

// The weight's parts in panels. Those that come at run time are packed into the workspace.
class PackedParts {
 public:
  PackedParts(const Problem& problem, ops::WeightInputs inputs, int64_t groups = 1);

  size_t workspace_bytes() const { return scratch_.bytes(); }
  const PanelOrder& order(WeightPart part) const { return entries_[part].value().order; }
  // From one group's panels to the next's. It is 0 for an omitted part.
  ptrdiff_t group_bytes(WeightPart part) const {
    return entries_[part] ? static_cast<ptrdiff_t>(order(part).group_bytes()) : 0;
  }
  // Those of one group.
  Panels PanelsOf(WordFormat format) const;

  // Null for an omitted part.
  const void* Get(const Arguments& arguments, WeightPart part) const;

 private:
  struct Entry {
    size_t input;
    PanelOrder order;
    Sizes strides;
    bool is_packed;
    size_t offset;
  };

  std::array<std::optional<Entry>, kPartCount> entries_;
  ops::Scratch scratch_;
};

}  // namespace infini::cpu
