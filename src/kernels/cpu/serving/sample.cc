// Sampling without a sort. The maxima of blocks bound the likeliest tokens, so that only those
// are ranked, and only as far as the draw needs.
#include "ops/numeric/sample.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"

namespace infini::cpu {
namespace {

struct Candidate : ops::RankedToken<float> {
  float weight;
};
using Candidates = std::span<Candidate>;

double WeightOf(Candidates candidates) {
  double sum = 0;
  for (const Candidate& candidate : candidates) {
    sum += candidate.weight;
  }
  return sum;
}

// In their order, the first at which the weights reach the target, or else the last.
int64_t FirstToReach(Candidates candidates, double target) {
  while (candidates.size() > 1) {
    const size_t half = candidates.size() / 2;
    std::nth_element(candidates.begin(), candidates.begin() + half, candidates.end());
    const double ahead = WeightOf(candidates.first(half));
    if (ahead >= target) {
      candidates = candidates.first(half);
    } else {
      candidates = candidates.subspan(half);
      target -= ahead;
    }
  }
  return candidates[0].token;
}

class TokenSampler {
 public:
  explicit TokenSampler(const Problem& problem)
      : count_(problem.input(0).shape()[0]),
        blocks_(CeilDivide(count_, kBlock)),
        sampling_(problem.attributes, count_),
        type_(FloatTypeOf(problem.input(0).dtype)),
        factor_(static_cast<float>(1 / sampling_.temperature)),
        widened_(space_.Reserve(FloatBytes(count_))),
        maxima_(space_.Reserve(FloatBytes(2 * blocks_))),
        candidates_(space_.Reserve(count_ * sizeof(Candidate))) {}

  // float32 must hold the inverse of the temperature.
  bool is_exact() const { return sampling_.is_greedy() || std::isnormal(factor_); }
  size_t workspace_bytes() const { return space_.bytes(); }

  void operator()(const Arguments& arguments) const {
    auto* memory = static_cast<std::byte*>(arguments.workspace);
    Logits logits{
        Widen(arguments.inputs[0], type_, count_, reinterpret_cast<float*>(memory + widened_)),
        reinterpret_cast<float*>(memory + maxima_),
        reinterpret_cast<Candidate*>(memory + candidates_)};
    const bool are_numbers = Simd().serving->block_maxima(logits.values, count_, logits.maxima);
    const int64_t best_block =
        std::max_element(logits.maxima, logits.maxima + blocks_) - logits.maxima;
    logits.largest = logits.maxima[best_block];
    sampling_.CheckLargest(are_numbers ? logits.largest : std::nan(""));
    *arguments.output<int64_t>() = sampling_.is_greedy()
                                       ? std::find(logits.values + best_block * kBlock,
                                                   logits.values + count_, logits.largest) -
                                             logits.values
                                       : Draw(logits);
  }

 private:
  static constexpr int64_t kBlock = ServingKernels::kLogitsPerBlock;

  struct Logits {
    const float* values;
    float* maxima;  // With room for a copy after them.
    Candidate* candidates;
    float largest = 0;
  };

  // All tokens from some logit up, which are at least `wanted`, except those that weigh nothing.
  Candidates Likeliest(const Logits& logits, int64_t wanted) const {
    float lowest = -HUGE_VALF;
    if (wanted < blocks_) {
      float* ranked = logits.maxima + blocks_;
      std::copy_n(logits.maxima, blocks_, ranked);
      std::nth_element(ranked, ranked + wanted - 1, ranked + blocks_, std::greater());
      lowest = ranked[wanted - 1];
    }
    size_t found = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      if (logits.maxima[block] < lowest) continue;
      const int64_t end = std::min(count_, (block + 1) * kBlock);
      for (int64_t token = block * kBlock; token < end; ++token) {
        const float logit = logits.values[token];
        if (logit < lowest) continue;
        const float weight = std::exp((logit - logits.largest) * factor_);
        if (weight > 0) logits.candidates[found++] = {{logit, token}, weight};
      }
    }
    return {logits.candidates, found};
  }

  int64_t Draw(const Logits& logits) const {
    const auto total = [&] {
      return Simd().serving->sum_of_weights(logits.values, count_, logits.largest, factor_);
    };
    if (sampling_.top_k < count_) {
      Candidates kept = Likeliest(logits, sampling_.top_k);
      if (std::ssize(kept) > sampling_.top_k) {
        std::nth_element(kept.begin(), kept.begin() + sampling_.top_k, kept.end());
        kept = kept.first(sampling_.top_k);
      }
      const double limit = sampling_.top_p < 1 ? sampling_.top_p * total() : HUGE_VAL;
      return FirstToReach(kept, sampling_.uniform * std::min(WeightOf(kept), limit));
    }
    const double target = sampling_.uniform * std::min(sampling_.top_p, 1.0) * total();
    for (int64_t wanted = 8;; wanted *= 8) {
      const Candidates some = Likeliest(logits, wanted);
      if (wanted >= blocks_ || WeightOf(some) >= target) return FirstToReach(some, target);
    }
  }

  int64_t count_;
  int64_t blocks_;
  ops::Sampling sampling_;
  FloatType type_;
  float factor_;
  ops::Scratch space_;
  size_t widened_;
  size_t maxima_;
  size_t candidates_;
};

}  // namespace

void AddTokenSampling(KernelList& list) {
  const auto supports = [](const Signature& signature) {
    const rt::DataType dtype = signature.inputs[0].value().dtype;
    return IsFloatType(dtype) ? Support{.inputs = {Access::kDense}} : DeclineType(dtype);
  };
  list.AddForAnyType(ops::Sampling::kName, "vector", supports, [](const Problem& problem) {
    const TokenSampler sampler(problem);
    return sampler.is_exact() ? PreparedKernel{sampler, sampler.workspace_bytes()}
                              : PrepareOnReference(ops::Sampling::kName, problem);
  });
}

}  // namespace infini::cpu
