#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

struct WeightSettings {
  // Weights take the narrowest float type that holds them exactly, and a tied pair is stored once.
  bool narrows_floats = false;
  // Products of a half type go through float32, which suits a device that computes them so anyway.
  bool widens_halves = false;
  // If not 0, the weights of products are quantised to this many bits.
  int bits = 0;
};

// Turns products with large constant matrices, and look-ups in them, into the narrow operators.
// It covers the bodies too, which share their weights.
void StoreWeightsNarrow(Graph& graph, const WeightSettings& settings,
                        const KernelCheck& has_own_kernel);

}  // namespace infini::engine
