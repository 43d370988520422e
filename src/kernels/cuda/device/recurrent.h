// The gates of a recurrent layer. The products with its state are the library's.
#pragma once

#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

// In the order of ops::RecurrentSettings::Cell.
enum class Cell { kTanh, kRelu, kGru, kLinearGru, kLstm };

// All tensors are dense, with the shapes of schema::Recurrent. The omitted ones are null.
struct RecurrentCall {
  Cell cell;
  bool is_reversed;
  int64_t steps;
  int64_t directions;
  Divisor batch;
  Divisor size;
  int64_t gates;
  int64_t steps_done;
  const float* projected;
  const float* bias;
  const float* first_hidden;
  const float* first_memory;
  const int64_t* lengths;
  const float* products;  // [directions, batch, gates * size]
  float* reset_hidden;    // Only of kGru.
  float* all;
  float* hidden;
  float* memory;
};

// Fills `hidden` and `memory`.
void LaunchRecurrentStart(const RecurrentCall& call, void* stream);
// Fills `reset_hidden`, from the products of the first two gates.
void LaunchRecurrentReset(const RecurrentCall& call, void* stream);
void LaunchRecurrentStep(const RecurrentCall& call, void* stream);

}  // namespace infini::cuda
