// The strips in which the microkernels read a weight in one of GGUF's block formats.
#pragma once

#include "infini/ops/schemas/encodings.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {

// The weight's rows are so many equal groups, each of which starts a new strip.
class BlockStrips {
 public:
  // `shape` is that of the stored bytes.
  BlockStrips(BlockFormat format, const ops::Encoding& encoding, const Sizes& shape,
              int64_t groups);

  int64_t strip_bytes() const { return strip_bytes_; }
  int64_t group_bytes() const { return strips_ * strip_bytes_; }
  size_t bytes() const { return groups_ * group_bytes(); }

  void Pack(const uint8_t* stored, const Sizes& strides, uint8_t* packed) const;

 private:
  // Gives where the strip's next group starts.
  uint8_t* PackGroup(const ops::IntegerGroup& group, uint8_t* strip, int64_t lane) const;

  BlockLayout layout_;
  const ops::Encoding* encoding_;
  int64_t lanes_;
  int64_t groups_;
  int64_t rows_;  // Of one of those groups.
  int64_t strips_;
  int64_t groups_per_row_;  // Of the encoding.
  int64_t strip_bytes_;
};

}  // namespace infini::cpu
