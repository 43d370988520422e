#pragma once

#include <array>
#include <utility>

#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"

namespace infini::ops {

// Computes `count` results from one chunk of each input.
template <typename Wide>
using ChunkFunction =
    std::function<void(const std::array<const Wide*, 3>& inputs, Wide* results, int64_t count)>;

template <typename Wide>
PreparedKernel PrepareChunkMap(const Problem& problem, ChunkFunction<Wide> function);

// The reference kernel of an elementwise operator: output = function(inputs...), with
// broadcasting, computed in Wide.
template <typename Wide, size_t kInputs, typename Function>
PreparedKernel PrepareMap(const Problem& problem, const Function& function) {
  return PrepareChunkMap<Wide>(problem, [function](const auto& in, Wide* results, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kInputs == 1) {
        results[i] = static_cast<Wide>(function(in[0][i]));
      } else if constexpr (kInputs == 2) {
        results[i] = static_cast<Wide>(function(in[0][i], in[1][i]));
      } else {
        results[i] = static_cast<Wide>(function(in[0][i], in[1][i], in[2][i]));
      }
    }
  });
}

// PrepareMap in the wide type of one input, for a function that takes any of the three.
template <size_t kInputs, typename Function>
PrepareFunction MapReference(Function function, size_t typed_input = 0) {
  return [=](const Problem& problem) {
    return WithWideType(problem.input(typed_input).dtype, [&]<typename Wide>(Wide) {
      return PrepareMap<Wide, kInputs>(problem, function);
    });
  };
}

}  // namespace infini::ops
