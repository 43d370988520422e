#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

// The values along a sum that share a scale, in a weight that is quantised here.
inline constexpr int64_t kQuantizedBlockSize = 32;

struct WeightSettings {
  // Weights take 16 bits where that holds them exactly, and a tied pair is stored once.
  bool shrinks_exactly = false;
  // A float16 or bfloat16 matmul goes through float32, which suits a device that computes it so.
  bool widens_16_bits = false;
  // If not 0, the weights of matmuls are quantised to this many bits, unless they came quantised.
  int bits = 0;
};

// Gives large constant float matrices an encoding, in the matmuls and look-ups that read them. It
// covers the bodies too, which share their weights.
void EncodeFloatWeights(Graph& graph, const WeightSettings& settings,
                        const KernelCheck& has_own_kernel);

}  // namespace infini::engine
