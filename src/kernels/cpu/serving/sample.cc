// Sampling without a sort. The maxima of blocks bound the likeliest tokens, so that only those
// are ranked, and only as far as the draw needs.
#include "ops/numeric/sample.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <span>

#include "base/arithmetic.h"
#include "infini/ops/scratch.h"
#include "kernels/cpu/kernels.h"
#include "ops/host/parallel.h"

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

// In their order, those up to the first at which the weights reach the target, or else all. That
// one comes last.
Candidates FewestToReach(Candidates candidates, double target) {
  Candidates open = candidates;
  while (open.size() > 1) {
    const size_t half = open.size() / 2;
    std::nth_element(open.begin(), open.begin() + half, open.end());
    const double ahead = WeightOf(open.first(half));
    if (ahead >= target) {
      open = open.first(half);
    } else {
      open = open.subspan(half);
      target -= ahead;
    }
  }
  return {candidates.begin(), open.end()};
}

constexpr int64_t kLogitBlock = ServingKernels::kLogitsPerBlock;

class RowSampler {
 public:
  // `maxima` has room for two numbers for each block.
  RowSampler(const ops::Sampling& sampling, std::span<const float> logits, float* maxima,
             Candidate* candidates)
      : sampling_(sampling),
        logits_(logits.data()),
        count_(std::ssize(logits)),
        blocks_(CeilDivide(count_, kLogitBlock)),
        // So that a difference of 0 or of infinity never gives NaN.
        factor_(static_cast<float>(std::clamp<double>(1 / sampling.temperature, FLT_MIN, FLT_MAX))),
        maxima_(maxima),
        candidates_(candidates) {}

  int64_t Choose() {
    const bool are_numbers = Simd().serving->block_maxima(logits_, count_, maxima_);
    const int64_t best_block = std::max_element(maxima_, maxima_ + blocks_) - maxima_;
    largest_ = maxima_[best_block];
    sampling_.CheckLargest(are_numbers ? largest_ : std::nan(""));
    if (!sampling_.is_greedy()) return Draw();
    return std::find(logits_ + best_block * kLogitBlock, logits_ + count_, largest_) - logits_;
  }

 private:
  // All tokens from some logit up, which are at least `wanted`, except those that weigh nothing.
  Candidates Likeliest(int64_t wanted) const {
    float lowest = -HUGE_VALF;
    if (wanted < blocks_) {
      float* ranked = maxima_ + blocks_;
      std::copy_n(maxima_, blocks_, ranked);
      std::nth_element(ranked, ranked + wanted - 1, ranked + blocks_, std::greater());
      lowest = ranked[wanted - 1];
    }
    size_t found = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      if (maxima_[block] < lowest) continue;
      const int64_t end = std::min(count_, (block + 1) * kLogitBlock);
      for (int64_t token = block * kLogitBlock; token < end; ++token) {
        if (logits_[token] < lowest) continue;
        const float weight = std::exp((logits_[token] - largest_) * factor_);
        if (weight > 0) candidates_[found++] = {{logits_[token], token}, weight};
      }
    }
    return {candidates_, found};
  }

  Candidates TopK() const {
    const Candidates some = Likeliest(sampling_.top_k);
    if (std::ssize(some) <= sampling_.top_k) return some;
    std::nth_element(some.begin(), some.begin() + sampling_.top_k, some.end());
    return some.first(sampling_.top_k);
  }

  // The likeliest tokens, as many as weigh so much or more.
  Candidates Weighing(double target) const {
    for (int64_t wanted = 8;; wanted *= 8) {
      const Candidates some = Likeliest(wanted);
      if (wanted >= blocks_ || WeightOf(some) >= target) return some;
    }
  }

  double Total() const {
    return Simd().serving->sum_of_weights(logits_, count_, largest_, factor_);
  }

  int64_t Draw() const {
    using enum ops::Sampling::Filter;
    const bool has_top_k = sampling_.top_k < count_;
    Candidates kept = has_top_k ? TopK() : Candidates();
    if (sampling_.keeps_nucleus()) {
      const bool is_of_top_k = has_top_k && sampling_.filter == kTopKFirst;
      const double nucleus = sampling_.top_p * (is_of_top_k ? WeightOf(kept) : Total());
      kept = FewestToReach(has_top_k ? kept : Weighing(nucleus), nucleus);
    }
    const double share = sampling_.filter == kClip ? std::min(sampling_.top_p, 1.0) : 1;
    if (kept.empty()) {
      const double target = sampling_.uniform * share * Total();
      return FewestToReach(Weighing(target), target).back().token;
    }
    const double limit = std::min(WeightOf(kept), share < 1 ? share * Total() : HUGE_VAL);
    return FewestToReach(kept, sampling_.uniform * limit).back().token;
  }

  const ops::Sampling& sampling_;
  const float* logits_;
  int64_t count_;
  int64_t blocks_;
  float factor_;
  float* maxima_;
  Candidate* candidates_;
  float largest_ = 0;
};

PreparedKernel PrepareSampling(const Problem& problem) {
  const ops::Operand& logits = problem.input(ops::Sampling::kLogits);
  const int64_t rows = logits.shape()[0];
  const int64_t count = logits.shape()[1];
  const auto workers = static_cast<int>(std::min<int64_t>(problem.threads, rows));
  ops::Scratch space;
  const size_t widened = space.Reserve(FloatBytes(count));
  const size_t maxima = space.Reserve(FloatBytes(2 * CeilDivide(count, kLogitBlock)));
  const size_t candidates = space.Reserve(count * sizeof(Candidate));
  const auto run = [=, inputs = problem.inputs, type = FloatTypeOf(logits.dtype),
                    filter =
                        ops::Sampling::FilterOf(problem.attributes)](const Arguments& arguments) {
    ops::ParallelFor(workers, rows, [&](int64_t row, int worker) {
      auto* memory = static_cast<std::byte*>(arguments.workspace) + worker * space.bytes();
      const ops::Sampling sampling(inputs, arguments, row, filter);
      const float* values =
          Widen(Advance(arguments.inputs[ops::Sampling::kLogits], type, row * logits.strides()[0]),
                type, count, reinterpret_cast<float*>(memory + widened));
      RowSampler sampler(sampling, {values, values + count},
                         reinterpret_cast<float*>(memory + maxima),
                         reinterpret_cast<Candidate*>(memory + candidates));
      arguments.output<int64_t>()[row] = sampler.Choose();
    });
  };
  return {run, workers * space.bytes()};
}

}  // namespace

void AddTokenSampling(KernelList& list) {
  const auto supports = [](const Signature& signature) {
    const rt::DataType dtype = signature.inputs[0].value().dtype;
    if (!IsFloatType(dtype)) return DeclineType(dtype);
    return Support{.inputs = {Access::kUnitLastStride}, .outputs = {Access::kDense}};
  };
  list.AddForAnyType(ops::Sampling::kName, "vector", supports, PrepareSampling);
}

}  // namespace infini::cpu
