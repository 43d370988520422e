// Reductions over a row.
#pragma once

#include "kernels/cpu/simd/halves.h"

namespace infini::cpu::INFINI_ISA {

// Folds term(index, part) over a row with `combine`, in four chains to hide its latency.
// Lanes past the end count as `identity`.
template <typename Term, typename Combine>
INFINI_INLINE Vector Fold(int64_t count, Vector identity, const Term& term,
                          const Combine& combine) {
  Vector chains[4] = {identity, identity, identity, identity};
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    INFINI_UNROLL
    for (int chain = 0; chain < 4; ++chain) {
      chains[chain] = combine(chains[chain], term(done + chain * kLanes, Whole{}));
    }
  }
  ForEachVector(count - done, [&](int64_t i, auto part) INFINI_INLINE_LAMBDA {
    chains[0] = combine(chains[0], FillRest(term(done + i, part), identity, part));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

// Long rows are summed in blocks, whose totals meet in double, so the error does not grow.
template <typename Term>
INFINI_INLINE float SumOf(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    total += SumLanes(Fold(
        count - first < kBlock ? count - first : kBlock, Zeros(),
        [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return term(first + i, part); },
        [](Vector a, Vector b) INFINI_INLINE_LAMBDA { return hn::Add(a, b); }));
  }
  return static_cast<float>(total);
}

template <typename T>
INFINI_INLINE float SumOfRow(const T* input, int64_t count) {
  return SumOf(count,
               [&](int64_t i, auto part) INFINI_INLINE_LAMBDA { return Load(input + i, part); });
}

}  // namespace infini::cpu::INFINI_ISA
