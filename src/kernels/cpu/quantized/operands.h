// The operands of a product of bytes, in the form that its tile reads. A matrix product counts as a
// convolution over no spatial axes.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/movement/copy.h"
#include "ops/convolution/window.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {

// `value_bytes` is 1 for a tile that multiplies bytes, and 2 for one that needs them widened.

// Each filter's sum, and then a row of panels, each [words][panel_width].
class IntegerWeights {
 public:
  // The layout is [filters, channels, taps...].
  IntegerWeights(ops::Layout weight, int64_t value_bytes);

  size_t bytes() const;
  int64_t words() const { return words_; }
  void Pack(const int8_t* weight, int32_t* packed) const;
  const int32_t* Panel(const int32_t* packed, int64_t first_filter) const {
    return packed + padded_filters_ + first_filter * words_;
  }

 private:
  template <typename Value>
  void PackAs(const int8_t* weight, int32_t* packed) const;

  ops::Layout weight_;
  int64_t value_bytes_;
  int64_t padded_filters_;
  int64_t words_;
};

// Values of the sign that the tile takes, with the padding in place, and channels that fill whole
// words.
class IntegerInput {
 public:
  // Without a window, the channels are the last axis.
  IntegerInput(const ops::Operand& input, const std::optional<ops::Window>& window,
               int64_t value_bytes, int threads);

  // These count bytes, but for the depth of a segment, which counts words.
  const ops::Layout& rows() const { return rows_; }
  const std::vector<Segment>& segments() const { return segments_; }
  size_t workspace_bytes() const;

  // A byte of the input as the tile sees it.
  int32_t ValueOf(uint8_t byte) const {
    return is_signed_ ? static_cast<int8_t>(byte ^ flip_) : byte ^ flip_;
  }
  // Gives the input itself if that will do.
  const uint8_t* Stage(const uint8_t* input, uint8_t zero, uint8_t* workspace) const;

 private:
  bool IsRecoded() const { return flip_ != 0 || value_bytes_ > 1; }

  bool is_signed_;
  uint8_t flip_;
  int64_t value_bytes_;
  int threads_;
  int64_t count_;
  bool has_padding_ = false;
  int64_t interior_offset_ = 0;
  std::optional<Copy> copy_;
  ops::Layout rows_;
  std::vector<Segment> segments_;
};

}  // namespace infini::cpu
