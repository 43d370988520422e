// Routing tokens to experts, and the experts' layers. A bias affects only which are chosen, and
// among equal scores the lower index wins.
#include <cmath>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

struct Routing {
  Expression weights;
  Expression experts;

  Expression total() const { return weights.Reduce("reduce_sum", {-1}); }
};

Expression RouterLogits(Composer& call) {
  return OfRank(call.Real("logits"), "logits", 2, "[tokens, experts]");
}

Expression Biased(Composer& call, const Expression& scores) {
  if (!call.Has("bias")) return scores;
  return scores +
         Shaped(call.Real("bias").Cast(scores.dtype()), "bias", {SizeAt(scores, 1)}, "[experts]");
}

Routing Route(Composer& call, const Expression& scores, const Expression& ranks, int64_t count) {
  const Expression experts = TopOf(call, ranks, count, -1)[1];
  return {scores.With("gather_elements", {experts}, {{"axis", 1}}), experts};
}

void WriteRouting(Composer& call, const Routing& routing, int64_t experts) {
  call.Write("weights", routing.weights, DataType::kFloat32);
  call.WriteIndices("indices", routing.experts, experts - 1);
}

int64_t ChoicesOf(const Composer& call) {
  if (!call.Has("weights")) return call.IntAtLeast("topk", 1);
  const Sizes& shape = call.Output("weights").shape();
  return shape.empty() ? 0 : shape.back();
}

void RouteToTop(Composer& call, const Expression& scores) {
  Routing routing = Route(call, scores, Biased(call, scores), ChoicesOf(call));
  if (call.Flag("renormalize")) {
    const Expression total = routing.total();
    routing.weights = routing.weights / Where(total.Like(0) < total, total, total.Like(1));
  }
  WriteRouting(call, routing, SizeAt(scores, 1));
}

void RouteBySoftmax(Composer& call) {
  Expression logits = RouterLogits(call);
  if (const double cap = call.Float("softcap"); cap != 0)
    logits = (logits * (1 / cap)).Apply("tanh") * cap;
  RouteToTop(call, logits.Apply("softmax"));
}

// A group's rank is the sum of its best two. Outside the best groups, ranks become `dropped`.
Expression WithinBestGroups(Composer& call, const Expression& ranks, int64_t groups, int64_t kept,
                            double dropped) {
  const int64_t tokens = SizeAt(ranks, 0);
  const int64_t size = SizeAt(ranks, 1) / groups;
  if (size * groups != SizeAt(ranks, 1)) {
    Fail(Error::Kind::kShape, "logits has {} experts, which are no {} equal groups",
         SizeAt(ranks, 1), groups);
  }
  const Expression grouped = Reshaped(ranks, {tokens, groups, size});
  const Expression group_ranks =
      SumOver(TopOf(call, grouped, std::min<int64_t>(size, 2), -1)[0], -1);
  const Expression best = TopOf(call, group_ranks, kept, -1)[1];
  const Expression hits = Equal(best.Unsqueeze(1), Counting(ranks, groups).Unsqueeze(1));
  const Expression is_kept =
      hits.Cast(DataType::kInt32).Reduce("reduce_sum", {-1}).Cast(DataType::kBool);
  return Reshaped(Where(is_kept, grouped, ranks.Like(dropped)), ShapeOf(ranks));
}

// DeepSeek-V3's: 4 of 8 groups.
void RouteByFixedGroups(Composer& call) {
  const Expression scores = RouterLogits(call).Apply("sigmoid");
  Routing routing =
      Route(call, scores, WithinBestGroups(call, Biased(call, scores), 8, 4, 0), ChoicesOf(call));
  routing.weights = routing.weights * call.Float("factor") / (routing.total() + 1e-9);
  WriteRouting(call, routing, SizeAt(scores, 1));
}

// Shared experts come last, and are numbered after the routed ones.
void RouteByGroups(Composer& call) {
  const Expression scores = RouterLogits(call).Apply("sigmoid");
  const Expression ranks =
      WithinBestGroups(call, Biased(call, scores), call.IntAtLeast("groups", 1),
                       call.IntAtLeast("kept_groups", 1), -HUGE_VAL);
  const int64_t shared = call.IntAtLeast("shared_experts", 0);
  const int64_t experts = SizeAt(scores, 1);
  const double factor = call.Float("factor");
  Routing routing = Route(call, scores, ranks, ChoicesOf(call) - shared);
  routing.weights = routing.weights / routing.total();
  const Sizes extra = {SizeAt(scores, 0), shared};
  routing.weights = Joined({routing.weights, Expanded(scores.Like(1 / factor), extra)}, 1);
  routing.experts = Joined(
      {routing.experts, Expanded(Counting(scores, shared) + call.Integers({experts}), extra)}, 1);
  if (call.Flag("applies_factor")) routing.weights = routing.weights * factor;
  WriteRouting(call, routing, experts + shared);
}

Expression ActivateExpert(const Composer& call, const Expression& x) {
  const size_t activation = Choose(call, "activation", {"silu", "swiglu", "situglu"});
  if (activation == 0) return x.Apply("silu");
  const int64_t half = SizeAt(x, -1) / 2;
  const Expression gate = Sliced(x, -1, 0, half);
  const Expression up = Sliced(x, -1, half, Expression::kEnd);
  if (activation == 1) return up.With("swiglu", {gate});
  return (gate * 0.25).Apply("tanh") * gate.Apply("sigmoid") * (up * 0.04).Apply("tanh") * 100;
}

void FusedExperts(Composer& call) {
  const Expression x = call.Real("input");
  const auto weight = [&](const char* name) {
    return Swapped(OfRank(call.Input(name), name, 3, "[experts, out, in]"), 1, 2);
  };
  const Expression experts =
      InRange(call.Indices("experts"), "experts", SizeAt(weight("w1"), 0) - 1);
  const Expression hidden =
      ActivateExpert(call, x.With("grouped_matmul", {weight("w1"), experts, call.Real("b1")}));
  const Expression each =
      hidden.Apply("flatten", {{"axis", 2}})
          .With("grouped_matmul",
                {weight("w2"), Reshaped(experts, {CountOf(experts), 1}), call.Real("b2")});
  const Expression scales =
      Shaped(call.Real("scales"), "scales", ShapeOf(experts), "[tokens, choices]");
  const Expression by_token =
      Reshaped(each, {SizeAt(experts, 0), SizeAt(experts, 1), SizeAt(each, -1)});
  call.WriteReal("out", SumOver(by_token * scales.Unsqueeze(-1), 1));
}

}  // namespace

void DeclareExperts(Functions& functions) {
  Declare(functions, "moe_topk_softmax",
          "logits, bias?, int topk=1, bool renormalize=False, float softcap=0, out weights, out "
          "indices",
          RouteBySoftmax);
  Declare(functions, "moe_topk_sigmoid",
          "logits, bias?, bool renormalize, out weights, out indices",
          [](Composer& call) { RouteToTop(call, RouterLogits(call).Apply("sigmoid")); });
  Declare(functions, "topkrouter",
          "logits, bias, float factor=1, int topk=1, out weights, out indices", RouteByFixedGroups);
  Declare(functions, "moe_fused_gate",
          "logits, bias, int groups, int kept_groups, int shared_experts, float factor, "
          "bool applies_factor, out weights, out indices",
          RouteByGroups);
  Declare(functions, "moe_sum", "input, out out", [](Composer& call) {
    call.Write("out",
               SumOver(OfRank(call.Input("input"), "input", 3, "[tokens, choices, size]"), 1));
  });
  Declare(functions, "fused_moe",
          "input, experts, scales, w1, w2, b1?, b2?, str activation, out out", FusedExperts);
}

}  // namespace infini::ops::compositions
