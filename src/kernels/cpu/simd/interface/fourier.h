// The passes of a Fourier transform.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// One pass of Stockham's algorithm. Both sides are a plane of real parts, and one of imaginary
// parts that starts `plane` later. The input is [radix][groups][columns], and the output
// [groups][radix][columns].
struct FourierPass {
  const float* input;
  float* output;
  int64_t plane;
  int64_t radix;
  int64_t groups;
  int64_t columns;
  const float* twiddles;  // [groups][radix], as pairs.
  const float* roots;     // Of unity, as `radix` pairs.
};

inline constexpr int64_t kMaxRadix = 31;

// From the transform of `length` complex numbers, which were pairs of real samples, to bins 0 to
// `length` of the real signal. The input is two planes of [length][columns], and the output
// [length + 1][real, imaginary][columns].
struct RealSpectrum {
  const float* input;
  int64_t plane;
  int64_t length;
  int64_t columns;
  const float* twiddles;  // One pair per bin.
  float* output;
};

struct FourierKernels {
  void (*pass)(const FourierPass&);
  void (*real_spectrum)(const RealSpectrum&);
};

}  // namespace infini::cpu
