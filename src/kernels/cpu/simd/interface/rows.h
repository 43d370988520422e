// Softmax, norms and rotary embedding. An output may be an input.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Null pointers leave their term out.
struct NormRow {
  const void* input;
  const void* residual;  // RMS norm only: input + residual goes to `sum`, and is normalised.
  void* sum;
  const float* weight;
  const float* bias;  // Layer norm only.
  float epsilon;
  void* output;
  int64_t count;
};

// The heads of one token. If its pairs are interleaved, the tables have an entry per element, with
// the sine negated for the first of each pair.
struct RopeToken {
  const void* input;
  int64_t input_pitch;
  void* output;
  int64_t output_pitch;
  int64_t heads;
  int64_t pairs;
  bool interleaved;
  const float* cosines;
  const float* sines;
};

// Each column is one softmax. Its sum is a single float32, so it should not be long.
struct SoftmaxColumns {
  const float* input;
  int64_t input_pitch;
  float* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  bool is_logarithm;
};

struct NormKernels {
  // Half types need `count` floats of scratch.
  ByType<void (*)(const void* input, void* output, float* scratch, int64_t count)> softmax;
  ByType<void (*)(const void* input, void* output, float* scratch, int64_t count)> log_softmax;
  void (*softmax_of_columns)(const SoftmaxColumns&);
  // A softmax in place, but for the division by the sum, which it gives. `addends` may be null.
  float (*exponentials)(float* row, const float* addends, int64_t count);
  // output = input * factor. Gives whether all of that is finite.
  ByType<bool (*)(const float* input, float factor, void* output, int64_t count)> scale;
  ByType<void (*)(const NormRow&)> layer_norm;
  ByType<void (*)(const NormRow&)> rms_norm;
  ByType<void (*)(const RopeToken&)> rope;
  // One row, whose tables have an entry per element.
  ByType<void (*)(const void* input, const void* cos, const void* sin, void* output, int64_t pairs)>
      rotate_halves;
};

}  // namespace infini::cpu
