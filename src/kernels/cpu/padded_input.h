#pragma once

#include <vector>

#include "kernels/cpu/simd/microkernels.h"
#include "ops/convolution/window.h"
#include "ops/host/copy.h"

namespace infini::cpu {

// Dense and channels-last, with room for the window's padding.
ops::Layout PaddedLayout(ops::Sizes shape, const ops::Window& window);
bool CanReadInPlace(const ops::Layout& input, const ops::Window& window);
// Where each output pixel's window starts in a source that needs no padding.
ops::Layout WindowStarts(const ops::Layout& source, const ops::Window& window);
// One segment per tap; taps that follow each other in memory become one.
std::vector<Segment> WindowSegments(const ops::Layout& source, const ops::Window& window,
                                    int64_t channels);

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
