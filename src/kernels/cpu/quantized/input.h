// The input of a product of bytes, in the form that its tile reads. A matrix product counts as a
// convolution over no spatial axes.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/movement/copy.h"
#include "ops/convolution/window.h"

namespace infini::cpu {

// Values of the tile's sign and width, with the padding in place, and with the channels of each
// group filling whole words.
class IntegerInput {
 public:
  // Without a window, the channels are the last axis.
  IntegerInput(const ops::Operand& input, const std::optional<ops::Window>& window, int64_t groups,
               Factors factors, int threads);

  // These three count words.
  const ops::Layout& rows() const { return rows_; }
  const std::vector<Segment>& segments() const { return segments_; }
  int64_t group_step() const { return group_step_; }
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
  int64_t group_step_;
};

}  // namespace infini::cpu
