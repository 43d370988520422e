// Choosing a token from logits, for a given uniform number.
#pragma once

#include <cstdint>

#include "infini/ops/schemas/serving.h"

namespace infini::ops {

// The settings of one row.
struct Sampling : schema::Sample {
  // Throws Error for a top_p that is out of range. The caller vouches for the rest.
  Sampling(const std::vector<std::optional<Operand>>& inputs, const Arguments& arguments,
           int64_t row, Filter own_filter);

  bool is_greedy() const {
    return uniform == 0 || temperature == 0 || top_k == 1 ||
           (top_p == 0 && filter == Filter::kClip);
  }
  // Whether the draw is from a shortest run of tokens that reaches top_p.
  bool keeps_nucleus() const { return filter != Filter::kClip && top_p > 0 && top_p < 1; }
  // Throws Error unless a token can be chosen. It is NaN if any logit is.
  void CheckLargest(double largest) const;

  Filter filter;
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
