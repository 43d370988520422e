#pragma once

#include <vector>

#include "ops/defs/window.h"
#include "ops/host/copy.h"

namespace infini::cpu {

// A convolution's input as dense channels-last pixels with the zero padding in place, so that
// every window has the same form.
class PaddedInput {
 public:
  PaddedInput(const ops::Layout& input, const ops::Window& window, int threads);

  const ops::Layout& layout() const { return layout_; }
  void Fill(const float* input, float* padded) const;

 private:
  struct Border {
    int64_t offset;
    ops::StridedCopy fill;
  };

  ops::Layout layout_;
  int64_t interior_offset_ = 0;
  ops::StridedCopy copy_;
  std::vector<Border> borders_;
};

}  // namespace infini::cpu
