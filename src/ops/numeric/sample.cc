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
  // The first rank at which the weights reach the target, and their sum up to it.
  const auto reach = [&](double target) {
    int64_t rank = 0;
    double reached = weight(0);
    while (reached < target && rank + 1 < sampling.top_k && weight(rank + 1) > 0) {
      reached += weight(++rank);
    }
    return std::pair(rank, reached);
  };
  using enum Sampling::Filter;
  double limit = of_top_k;
  if (sampling.filter == kClip) limit = std::min(limit, sampling.top_p * total);
  if (sampling.keeps_nucleus())
    limit = reach(sampling.top_p * (sampling.filter == kJoint ? total : of_top_k)).second;
  return sorted[reach(sampling.uniform * limit).first].token;
}

PreparedKernel PrepareSample(const Problem& problem) {
  const int64_t rows = problem.output().shape()[0];
  const int64_t count = problem.input(Sampling::kLogits).shape()[1];
  const auto run = [=, inputs = problem.inputs, step = problem.output().strides()[0],
                    filter = Sampling::FilterOf(problem.attributes)](const Arguments& arguments) {
    const Operand& logits = inputs[Sampling::kLogits].value();
    const std::span ranked(static_cast<Ranked*>(arguments.workspace), count);
    for (int64_t row = 0; row < rows; ++row) {
      const Sampling sampling(inputs, arguments, row, filter);
      double largest = -HUGE_VAL;
      for (int64_t token = 0; token < count; ++token) {
        const int64_t offset = row * logits.strides()[0] + token * logits.strides()[1];
        ranked[token] = {LoadOne<double>(logits.dtype, arguments.inputs[Sampling::kLogits], offset),
                         token};
        largest = Maximum(largest, ranked[token].logit);
      }
      sampling.CheckLargest(largest);
      std::sort(ranked.begin(), ranked.end());
      arguments.output<int64_t>()[row * step] =
          sampling.is_greedy() ? ranked[0].token : DrawToken(sampling, ranked);
    }
  };
  return {run, count * sizeof(Ranked)};
}

void SampleType(Inference& inference) {
  RequireType(inference, Sampling::kLogits, TypeClass::kFloat);
  for (const size_t input : {Sampling::kUniform, Sampling::kTopP, Sampling::kTemperature}) {
    RequireExactType(inference, input, DataType::kFloat64);
  }
  RequireExactType(inference, Sampling::kTopK, DataType::kInt64);
  Sampling::FilterOf(inference.attributes);
  inference.output().dtype = DataType::kInt64;
}

void SampleShape(Inference& inference) {
  RequireRank(inference, Sampling::kLogits, 2, "[rows, vocabulary]");
  const Dims& logits = inference.shape(Sampling::kLogits);
  if (logits[1] == 0) Fail("{} is empty", inference.name(Sampling::kLogits));
  for (size_t input = Sampling::kUniform; input <= Sampling::kTemperature; ++input) {
    RequireShapeBeside(inference, input, {logits[0]});
  }
  inference.output().shape = Dims{logits[0]};
}

}  // namespace

Sampling::Sampling(const std::vector<std::optional<Operand>>& inputs, const Arguments& arguments,
                   int64_t row, Filter own_filter)
    : filter(own_filter) {
  const auto offset = [&](Input input) { return row * inputs[input].value().strides()[0]; };
  uniform = arguments.input<double>(kUniform)[offset(kUniform)];
  top_p = arguments.input<double>(kTopP)[offset(kTopP)];
  top_k = arguments.input<int64_t>(kTopK)[offset(kTopK)];
  temperature = arguments.input<double>(kTemperature)[offset(kTemperature)];
  if (!(top_p >= 0)) Refuse(Fault::kTopP);
  const int64_t count = inputs[kLogits].value().shape()[1];
  if (top_k < 1 || top_k > count) top_k = count;
}

void Sampling::CheckLargest(double largest) const {
  if (std::isnan(largest)) Refuse(Fault::kNan);
  if (largest == -HUGE_VAL) Refuse(Fault::kNoToken);
  if (largest == HUGE_VAL && !is_greedy()) Refuse(Fault::kInfinity);
}

void DefineSample(Definitions& definitions) {
  definitions.push_back({
      .name = Sampling::kName,
      .summary = "A token for each row of logits, and its uniform number.",
      .inputs = Sampling::Inputs(),
      .attributes = {{"filter", "clip"}},
      .type_rule = SampleType,
      .shape_rule = SampleShape,
      .reference = PrepareSample,
      .is_internal = true,
  });
}

}  // namespace infini::ops

namespace infini::schema {

Sample::Filter Sample::FilterOf(const ops::Attributes& attributes) {
  return static_cast<Filter>(ops::ChoiceOf(attributes, "filter", {"clip", "top_k_first", "joint"}));
}

void Sample::Refuse(Fault fault) {
  if (fault == Fault::kNan) Fail("logits holds NaN");
  if (fault == Fault::kNoToken) Fail("logits is -inf throughout, so no token can be chosen");
  if (fault == Fault::kInfinity) Fail("logits holds inf, which has no probability");
  Fail("top_p holds a number that is negative or NaN");
}

}  // namespace infini::schema
