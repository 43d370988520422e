// Choosing a token from logits, for a given uniform number.
#pragma once

#include <cstdint>

#include "infini/ops/attributes.h"

namespace infini::ops {

struct Sampling {
  static constexpr const char* kName = "sample";

  // Throws Error for a setting that is out of range.
  Sampling(const Attributes& attributes, int64_t count);

  bool is_greedy() const { return uniform == 0 || top_p == 0 || temperature == 0 || top_k == 1; }
  // Throws Error unless a token can be chosen. It is NaN if any logit is.
  void CheckLargest(double largest) const;

  double uniform;
  double top_p;
  int64_t top_k;  // From 1 to the count.
  double temperature;
};

// They sort from the likeliest down, and among equals the first token leads.
template <typename Real>
struct RankedToken {
  Real logit;
  int64_t token;

  bool operator<(const RankedToken& other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }
};

}  // namespace infini::ops
