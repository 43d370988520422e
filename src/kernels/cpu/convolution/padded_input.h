#pragma once

#include <vector>

#include "kernels/cpu/movement/copy.h"
#include "kernels/cpu/simd/microkernels.h"
#include "ops/convolution/window.h"

namespace infini::cpu {

// Dense and channels-last, with room for the window's padding.
ops::Layout PaddedLayout(ops::Sizes shape, const ops::Window& window);
bool CanReadInPlace(const ops::Layout& input, const ops::Window& window);
// Where each output pixel's window starts in a source that needs no padding.
ops::Layout WindowStarts(const ops::Layout& source, const ops::Window& window);
// One segment per tap; taps that follow each other in memory become one.
std::vector<Segment> WindowSegments(const ops::Layout& source, const ops::Window& window,
                                    int64_t channels);
std::vector<Segment> SegmentsOfTaps(const ops::Layout& taps, int64_t channels);

// A convolution's input as dense channels-last pixels with the zero padding in place, so that
// every window has the same form.
class PaddedInput {
 public:
  // With so many zeros before and after each spatial axis.
  PaddedInput(const ops::Operand& input, const ops::Sizes& before, const ops::Sizes& after,
              int threads);
  PaddedInput(const ops::Operand& input, const ops::Window& window, int threads);

  const ops::Layout& layout() const { return layout_; }
  void Fill(const void* input, void* padded) const;

 private:
  struct Border {
    int64_t offset;
    Copy fill;
  };

  rt::DataType dtype_;
  ops::Layout layout_;
  int64_t interior_offset_ = 0;
  Copy copy_;
  std::vector<Border> borders_;
};

}  // namespace infini::cpu
