// Elementwise operators, and casts between float types.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Rows of contiguous elements. In all of these kernels, an output may be an input.
struct UnaryBlock {
  const void* input;
  int64_t input_pitch;
  void* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  const float* parameters;  // The operator's attributes, in order.
  bool is_far;              // The elements are part of tensors too large for the nearer caches.
};

using UnaryKernel = void (*)(const UnaryBlock&);

// `step` is 1, or 0 to repeat one value.
struct Stream {
  const void* data;
  int64_t step;
};

// For an operator of two or three inputs.
using ZipKernel = void (*)(const Stream* inputs, const float* parameters, void* output,
                           int64_t count, bool is_far);

using ConvertKernel = void (*)(const void* input, void* output, int64_t count, bool is_far);

template <typename Kernel>
struct Named {
  const char* op;  // Null ends a list.
  ByType<Kernel> kernels;
};

struct ElementwiseKernels {
  const Named<UnaryKernel>* unary;
  const Named<ZipKernel>* zip;
  ZipKernel multiply_add;  // float32 only. Its parameters are the bounds of the result.
  ByType<ByType<ConvertKernel>> convert;  // By the output's type, then the input's.
};

}  // namespace infini::cpu
