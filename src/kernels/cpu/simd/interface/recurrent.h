// The cells of recurrent layers.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// One step for one entry of the batch. Gates lie one after the other, in ONNX's order.
struct CellStep {
  const float* projected;  // The input's share of the gates.
  float* recalled;         // The share of the hidden state.
  float* hidden;
  float* memory;  // An LSTM's cell state, or the hidden state that a GRU has reset.
  int64_t size;
};

using CellKernel = void (*)(const CellStep&);

struct CellKernels {
  CellKernel tanh_cell;
  CellKernel relu_cell;
  CellKernel lstm_cell;
  // For a GRU that resets after its product, and the two halves of one that resets before it.
  CellKernel gru_cell;
  CellKernel gru_reset;
  CellKernel gru_cell_after_reset;
};

}  // namespace infini::cpu
