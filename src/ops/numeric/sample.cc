#include "ops/numeric/sample.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/builtin.h"
#include "ops/host/elements.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Ranked = RankedToken<double>;

int64_t DrawToken(const Sampling& sampling, std::span<const Ranked> sorted) {
  const auto weight = [&](int64_t rank) {
    return std::exp((sorted[rank].logit - sorted[0].logit) / sampling.temperature);
  };
  double total = 0;
  double of_top_k = 0;
  for (int64_t rank = 0; rank < std::ssize(sorted); ++rank) {
    total += weight(rank);
    if (rank < sampling.top_k) of_top_k = total;
  }
  const double target = sampling.uniform * std::min(of_top_k, sampling.top_p * total);
  int64_t rank = 0;
  for (double reached = weight(0); reached < target && rank + 1 < sampling.top_k;) {
    reached += weight(++rank);
  }
  return sorted[rank].token;
}

PreparedKernel PrepareSample(const Problem& problem) {
  const int64_t count = problem.input(0).shape()[0];
  const auto run = [sampling = Sampling(problem.attributes, count), logits = problem.input(0),
                    count](const Arguments& arguments) {
    const std::span ranked(static_cast<Ranked*>(arguments.workspace), count);
    double largest = -HUGE_VAL;
    for (int64_t token = 0; token < count; ++token) {
      ranked[token] = {
          LoadOne<double>(logits.dtype, arguments.inputs[0], token * logits.strides()[0]), token};
      largest = Maximum(largest, ranked[token].logit);
    }
    sampling.CheckLargest(largest);
    std::sort(ranked.begin(), ranked.end());
    *arguments.output<int64_t>() =
        sampling.is_greedy() ? ranked[0].token : DrawToken(sampling, ranked);
  };
  return {run, count * sizeof(Ranked)};
}

void SampleShape(Inference& inference) {
  RequireRank(inference, 0, 1, "[vocabulary]");
  if (inference.shape(0)[0] == 0) Fail("{} is empty", inference.name(0));
  inference.output().shape = Dims{};
}

}  // namespace

Sampling::Sampling(const Attributes& attributes, int64_t count)
    : uniform(attributes.GetFloat("uniform")),
      top_p(attributes.GetFloat("top_p")),
      top_k(attributes.GetInt("top_k")),
      temperature(attributes.GetFloat("temperature")) {
  if (!(uniform >= 0 && uniform <= 1))
    Fail(Error::Kind::kArgument, "random_val is {}, but must be from 0 to 1", uniform);
  if (!(top_p >= 0)) Fail(Error::Kind::kArgument, "topp is {}, but must be 0 or more", top_p);
  if (!(temperature >= 0) || std::isinf(temperature)) {
    Fail(Error::Kind::kArgument, "temperature is {}, but must be finite, and 0 or more",
         temperature);
  }
  if (top_k < 1 || top_k > count) top_k = count;
}

void Sampling::CheckLargest(double largest) const {
  if (std::isnan(largest)) Fail("logits holds NaN");
  if (largest == -HUGE_VAL) Fail("logits is -inf throughout, so no token can be chosen");
  if (largest == HUGE_VAL && !is_greedy()) Fail("logits holds inf, which has no probability");
}

void DefineSample(Definitions& definitions) {
  definitions.push_back({
      .name = Sampling::kName,
      .summary = "From the likeliest token down, the first at which the probabilities add up to "
                 "uniform * min(top_p, the sum of the top_k).",
      .inputs = {{"logits"}},
      .attributes = {{"uniform", 0.0}, {"top_p", 1.0}, {"top_k", 0}, {"temperature", 1.0}},
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kFloat);
            inference.output().dtype = DataType::kInt64;
          },
      .shape_rule = SampleShape,
      .reference = PrepareSample,
      .is_internal = true,
  });
}

}  // namespace infini::ops
