// A block takes one row. Each token has a rank key that falls with its place in the sorted order,
// and a radix search over those finds where a count or a weight is reached, with no sort.
#include <cstring>

#include "kernels/cuda/device/serving.cuh"

namespace infini::cuda {
namespace {

constexpr int kDigitBits = 4;
constexpr int kBuckets = 1 << kDigitBits;

// A thread keeps so many of its tokens that a search has not yet ruled out.
constexpr int kMostKept = 12;

template <typename T>
class RowSampler {
 public:
  INFINI_DEVICE RowSampler(const SampleCall& call, int64_t row) : call_(call), row_(row) {
    while ((call.count - 1) >> token_bits_ != 0) {
      token_bits_ += kDigitBits;
    }
  }

  // Every thread gets the token.
  INFINI_DEVICE int64_t Choose() {
    const auto uniform = Read<double>(call_.uniform, row_);
    const auto top_p = Read<double>(call_.top_p, row_);
    const auto top_k = Read<int64_t>(call_.top_k, row_);
    const auto temperature = Read<double>(call_.temperature, row_);
    const bool clips = call_.filter == SampleFilter::kClip;
    const bool is_greedy = uniform == 0 || temperature == 0 || top_k == 1 || (clips && top_p == 0);
    const bool has_nan = FindLargest();
    Checker checker(call_.error_flag);
    const bool is_sound =
        checker.Require(top_p >= 0, SampleFault::kTopP, 0, 0) &&
        checker.Require(!has_nan, SampleFault::kNan, 0, 0) &&
        checker.Require(largest_ > -INFINITY, SampleFault::kNoToken, 0, 0) &&
        checker.Require(is_greedy || largest_ < INFINITY, SampleFault::kInfinity, 0, 0);
    if (!is_sound) return 0;
    if (is_greedy) return FirstLargest();

    factor_ = static_cast<float>(fmin(fmax(1 / temperature, 0x1p-126), double{kHighest<float>}));
    const bool cuts = top_k >= 1 && top_k < call_.count;
    const double total = cuts && call_.filter == SampleFilter::kTopKFirst ? 0 : WeightFrom(0);
    std::uint64_t lowest = 0;  // Of the keys that are kept.
    double limit = total;
    if (cuts) {
      lowest = Search(0, static_cast<double>(top_k), true);
      limit = WeightFrom(lowest);
    }
    if (clips) limit = fmin(limit, top_p * total);
    if (!clips && top_p > 0 && top_p < 1) {
      lowest =
          Search(lowest, top_p * (call_.filter == SampleFilter::kJoint ? total : limit), false);
      limit = WeightFrom(lowest);
    }
    return static_cast<int64_t>(TokenMask() & ~Search(lowest, uniform * limit, false));
  }

 private:
  INFINI_DEVICE float LogitAt(int64_t token) const {
    return Widen(static_cast<const T*>(call_.logits.data)[OffsetIn(call_.logits, row_, token)]);
  }
  INFINI_DEVICE float WeightOf(float logit) const { return expf((logit - largest_) * factor_); }
  INFINI_DEVICE std::uint64_t TokenMask() const { return (std::uint64_t{1} << token_bits_) - 1; }

  INFINI_DEVICE std::uint64_t KeyOf(float logit, int64_t token) const {
    const float number = logit + 0.0F;  // The two zeros are equal.
    std::uint32_t bits = 0;
    memcpy(&bits, &number, sizeof(bits));
    const std::uint64_t ordered = (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
    return ordered << token_bits_ | (TokenMask() & ~static_cast<std::uint64_t>(token));
  }

  // Calls visit(token, logit) for this thread's tokens. Their loads overlap.
  template <typename Visit>
  INFINI_DEVICE void ForOwnTokens(Visit visit) const {
    constexpr int kAtOnce = 8;
    for (int64_t first = ThreadInBlock(); first < call_.count; first += kAtOnce * kBlockSize) {
      float logits[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        logits[i] = LogitAt(Smaller(first + i * kBlockSize, call_.count - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kBlockSize < call_.count) visit(first + i * kBlockSize, logits[i]);
      }
    }
  }

  // Gives whether any logit is NaN.
  INFINI_DEVICE bool FindLargest() {
    float has_nan = 0;
    ForOwnTokens([&](int64_t /*token*/, float logit) {
      largest_ = fmaxf(largest_, logit);
      if (IsNan(logit)) has_nan = 1;
    });
    largest_ = AcrossBlock(largest_, Largest{});
    return AcrossBlock(has_nan, Largest{}) != 0;
  }

  INFINI_DEVICE int64_t FirstLargest() const {
    int64_t first = call_.count;
    ForOwnTokens([&](int64_t token, float logit) {
      if (logit == largest_) first = Smaller(first, token);
    });
    return ScanBlock(first, call_.count, [](int64_t a, int64_t b) { return Smaller(a, b); }).total;
  }

  INFINI_DEVICE double WeightFrom(std::uint64_t lowest) const {
    float sum = 0;
    ForOwnTokens([&](int64_t token, float logit) {
      if (KeyOf(logit, token) >= lowest) sum += WeightOf(logit);
    });
    return AcrossBlock(sum, Sum{});
  }

  // The key of the first token at which the count or the weights reach the target, among those
  // from `lowest` up. Where rounding leaves the target out of reach, it is the last that weighs.
  INFINI_DEVICE std::uint64_t Search(std::uint64_t lowest, double target, bool counts) const {
    __shared__ float shares[kBuckets][kBlockSize];
    __shared__ double buckets[kBuckets];
    __shared__ int kept[kMostKept][kBlockSize];
    const int thread = ThreadInBlock();
    int candidates = kMostKept + 1;  // Once they fit, the other tokens need no more reading.
    std::uint64_t prefix = 0;
    for (int shift = 32 + token_bits_ - kDigitBits; shift >= 0; shift -= kDigitBits) {
      for (auto& bucket : shares) {
        bucket[thread] = 0;
      }
      const int earlier = candidates;
      candidates = 0;
      const auto add = [&](int64_t token, float logit) {
        const std::uint64_t key = KeyOf(logit, token);
        if (key < lowest || key >> shift >> kDigitBits != prefix) return;
        shares[(key >> shift) % kBuckets][thread] += counts ? 1 : WeightOf(logit);
        if (candidates < kMostKept) kept[candidates][thread] = static_cast<int>(token);
        ++candidates;
      };
      if (earlier > kMostKept) ForOwnTokens(add);
      for (int index = 0; earlier <= kMostKept && index < earlier; ++index) {
        add(kept[index][thread], LogitAt(kept[index][thread]));
      }
      __syncthreads();
      if (thread < kBuckets) {
        double sum = 0;
        for (int other = 0; other < kBlockSize; ++other) {
          sum += shares[thread][(other + thread) % kBlockSize];
        }
        buckets[thread] = sum;
      }
      __syncthreads();
      int chosen = -1;
      for (int digit = kBuckets - 1; digit >= 0; --digit) {
        if (buckets[digit] == 0) continue;
        if (chosen >= 0) target -= buckets[chosen];
        chosen = digit;
        if (buckets[digit] >= target) break;
      }
      prefix = prefix << kDigitBits | chosen;
    }
    return prefix;
  }

  const SampleCall& call_;
  int64_t row_;
  int token_bits_ = 0;
  float largest_ = -INFINITY;
  float factor_ = 1;
};

template <typename T>
__global__ void __launch_bounds__(kBlockSize) SampleKernel(const SampleCall call) {
  for (int64_t row = FirstBlock(); row < call.rows; row += BlockCount()) {
    const int64_t token = RowSampler<T>(call, row).Choose();
    if (ThreadInBlock() == 0) Write(token, call.output, row);
  }
}

}  // namespace

void LaunchSampling(const SampleCall& call, void* stream) {
  WithTunedType(call.logits.type, [&](auto type) {
    Launch("the launch of the sampling kernel", SampleKernel<decltype(type)>, call.rows, kBlockSize,
           call, stream);
  });
}

}  // namespace infini::cuda
