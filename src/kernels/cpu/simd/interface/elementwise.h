// Elementwise operators.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Rows of contiguous elements. Pitches count elements, and the output may be an input.
struct MapBlock {
  const void* inputs[3];
  int64_t input_pitches[3];
  void* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  const float* parameters;  // The operator's attributes, in order.
  bool is_far;              // The elements are part of tensors too large for the nearer caches.
  bool* has_zero_divisor;   // An integer division that meets one sets this, and stops.
};

using MapKernel = void (*)(const MapBlock&);

struct MapEntry {
  const char* op;
  ElementType input;  // Of the last one.
  ElementType output;
  MapKernel kernel;
};

struct MapTable {
  MapEntry entries[208];
  int count;
};

// No operator, but a step of a cast to a 16-bit float: a float32 that rounds as the input would.
constexpr const char* kRoundToOdd = "round_to_odd";

}  // namespace infini::cpu
