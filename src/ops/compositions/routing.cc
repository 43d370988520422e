// Routing tokens to experts. A bias affects only which are chosen, and
// among equal scores the lower index wins. Each function guards its division by
// the weights' sum as the one that it is named after does.
#include <cfloat>
#include <cmath>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

struct Routing {
  Expression weights;
  Expression experts;

  Expression total() const { return weights.Reduce("reduce_sum", {-1}); }
};

Expression RouterLogits(Composer& call, const char* name = "logits") {
  return OfRank(call.Real(name), name, 2, "[tokens, experts]");
}

Expression Biased(Composer& call, const Expression& scores, const char* name = "bias") {
  if (!call.Has(name)) return scores;
  return scores +
         Shaped(call.Real(name).Cast(scores.dtype()), name, {SizeAt(scores, 1)}, "[experts]");
}

Routing Route(Composer& call, const Expression& scores, const Expression& ranks, int64_t count) {
  const Expression experts = TopOf(call, ranks, count, -1)[1];
  return {scores.With("gather_elements", {experts}, {{"axis", 1}}), experts};
}

void WriteRouting(Composer& call, const Routing& routing, int64_t experts,
                  const char* weights = "weights", const char* indices = "indices") {
  call.Write(weights, routing.weights, DataType::kFloat32);
  call.WriteIndices(indices, routing.experts, experts - 1);
}

int64_t ChoicesOf(const Composer& call, const char* weights = "weights") {
  if (call.Has("topk") || !call.Has(weights)) return call.IntAtLeast("topk", 1);
  const Sizes& shape = call.Output(weights).shape();
  return shape.empty() ? 0 : shape.back();
}

Routing Renormalized(Routing routing) {
  const Expression total = routing.total();
  routing.weights = routing.weights / Where(total.Like(0) < total, total, total.Like(1));
  return routing;
}

void RouteToTop(Composer& call, const Expression& scores) {
  const Routing routing = Route(call, scores, Biased(call, scores), ChoicesOf(call));
  WriteRouting(call, call.Flag("renormalize") ? Renormalized(routing) : routing, SizeAt(scores, 1));
}

// `bias` is the name of that argument.
void RouteAsVllm(Composer& call, const Expression& scores, const char* bias, double factor) {
  const int64_t tokens = SizeAt(scores, 0);
  const int64_t choices = ChoicesOf(call, "topk_weights");
  Routing routing = Route(call, scores, Biased(call, scores, bias), choices);
  if (call.Flag("renormalize")) routing = Renormalized(routing);
  if (factor != 1) routing.weights = routing.weights * factor;
  if (call.Has("is_padding")) {
    const Expression is_padding =
        Shaped(OfType(call, "is_padding", DataType::kBool), "is_padding", {tokens}, "[tokens]");
    routing.experts = Where(is_padding.Unsqueeze(1), routing.experts.Like(-1), routing.experts);
  }
  WriteRouting(call, routing, SizeAt(scores, 1), "topk_weights", "topk_indices");
  const Expression places = Reshaped(Counting(scores, choices * tokens), {choices, tokens});
  call.WriteIndices("token_expert_indices", Swapped(places, 0, 1), choices * tokens);
}

void RouteAsInfiniLm(Composer& call) {
  const Expression scores = RouterLogits(call, "input").Apply("softmax");
  const Routing routing = Route(call, scores, scores, call.IntAtLeast("topk", 1));
  WriteRouting(call, call.Flag("norm") ? Renormalized(routing) : routing, SizeAt(scores, 1),
               "values");
}

void RouteBySoftmax(Composer& call) {
  Expression logits = RouterLogits(call);
  if (const double cap = call.Float("softcap"); cap != 0)
    logits = (logits * (1 / cap)).Apply("tanh") * cap;
  RouteToTop(call, logits.Apply("softmax"));
}

// Whether each expert is in one of the best groups. A group's rank is the sum of its best two.
Expression IsInBestGroups(Composer& call, const Expression& ranks, int64_t groups, int64_t kept,
                          int64_t choices) {
  const int64_t tokens = SizeAt(ranks, 0);
  const int64_t size = SizeAt(ranks, 1) / groups;
  if (size * groups != SizeAt(ranks, 1)) {
    Fail(Error::Kind::kShape, "{} experts are no {} equal groups", SizeAt(ranks, 1), groups);
  }
  if (kept > groups || choices > kept * size) {
    Fail(Error::Kind::kArgument, "topk is {}, from {} kept groups, but there are {} groups of {}",
         choices, kept, groups, size);
  }
  const Expression grouped = Reshaped(ranks, {tokens, groups, size});
  const Expression group_ranks =
      SumOver(TopOf(call, grouped, std::min<int64_t>(size, 2), -1)[0], -1);
  const Expression best = TopOf(call, group_ranks, kept, -1)[1];
  const Expression hits = Equal(best.Unsqueeze(1), Counting(ranks, groups).Unsqueeze(1));
  const Expression is_kept =
      hits.Cast(DataType::kInt32).Reduce("reduce_sum", {-1}).Cast(DataType::kBool);
  return Reshaped(Expanded(is_kept, ShapeOf(grouped)), ShapeOf(ranks));
}

// Puts even the lowest of the kept experts before all others.
Expression KeptFirst(const Expression& is_kept, const Expression& ranks) {
  const Expression wide = ranks.Widened();
  return Where(is_kept, Max(wide, wide.Like(-FLT_MAX)), wide.Like(-HUGE_VAL));
}

// DeepSeek-V3's: 4 of 8 groups, where the other experts rank as 0.
void RouteByFixedGroups(Composer& call) {
  const Expression scores = RouterLogits(call).Apply("sigmoid");
  const Expression ranks = Biased(call, scores);
  const int64_t choices = ChoicesOf(call);
  const Expression is_kept = IsInBestGroups(call, ranks, 8, 4, choices);
  Routing routing = Route(call, scores, Where(is_kept, ranks, ranks.Like(0)), choices);
  routing.weights = routing.weights * call.Float("factor") / (routing.total() + 1e-9);
  WriteRouting(call, routing, SizeAt(scores, 1));
}

// Shared experts come last, and are numbered after the routed ones.
void RouteByGroups(Composer& call) {
  const Expression scores = RouterLogits(call).Apply("sigmoid");
  const Expression ranks = Biased(call, scores);
  const int64_t shared = call.IntAtLeast("shared_experts", 0);
  const int64_t choices = ChoicesOf(call) - shared;
  const Expression is_kept = IsInBestGroups(call, ranks, call.IntAtLeast("groups", 1),
                                            call.IntAtLeast("kept_groups", 1), choices);
  const int64_t experts = SizeAt(scores, 1);
  const double factor = call.Float("factor");
  Routing routing = Route(call, scores, KeptFirst(is_kept, ranks), choices);
  routing.weights = routing.weights / routing.total();
  const Sizes extra = {SizeAt(scores, 0), shared};
  routing.weights = Joined({routing.weights, Expanded(scores.Like(1 / factor), extra)}, 1);
  routing.experts = Joined(
      {routing.experts, Expanded(Counting(scores, shared) + call.Integers({experts}), extra)}, 1);
  if (call.Flag("applies_factor")) routing.weights = routing.weights * factor;
  WriteRouting(call, routing, experts + shared);
}

// It ranks in the type of the scores. One that is not finite is chosen last.
void RouteByGroupsAsVllm(Composer& call) {
  const Expression given = OfRank(call.Input("scores"), "scores", 2, "[tokens, experts]");
  const int64_t scoring = call.Int("scoring_func");
  if (scoring != 0 && scoring != 1)
    Fail(Error::Kind::kArgument, "scoring_func is {}, but must be 0 or 1", scoring);
  const Expression wide = call.Real("scores");
  const Expression scores = scoring == 1 ? given.Apply("sigmoid") : given;
  const Expression last = scores.Like(-HUGE_VAL);
  const Expression biased = Biased(call, scores);
  const Expression ranks = Where(biased.Apply("is_nan"), last, biased);
  const int64_t choices = call.IntAtLeast("topk", 1);
  const Expression is_kept = IsInBestGroups(call, ranks, call.IntAtLeast("num_expert_group", 1),
                                            call.IntAtLeast("topk_group", 1), choices);
  const Expression is_finite = Abs(wide) < wide.Like(HUGE_VAL);
  Routing routing =
      Route(call, scores.Widened(), KeptFirst(is_kept, Where(is_finite, ranks, last)), choices);
  if (call.Flag("renormalize")) routing.weights = routing.weights / (routing.total() + 1e-20);
  routing.weights = routing.weights * call.Float("routed_scaling_factor");
  WriteRouting(call, routing, SizeAt(scores, 1), "topk_values", "topk_indices");
}

}  // namespace

void DeclareRouting(Functions& functions) {
  constexpr const char* kOutputs =
      "int topk?, out topk_weights, out topk_indices, out token_expert_indices";
  Publish(functions, "topk_softmax", "top_k",
          "The best experts for each row of softmax(gating_output), with their float32 weights. "
          "Their number is topk, or else that of the outputs' columns. The bias affects only the "
          "choice. A padding row gets the index -1. The last result is j * tokens + t at [t, j].",
          Format("gating_output, bias?, is_padding?, bool renormalize=False, {}", kOutputs),
          [](Composer& call) {
            RouteAsVllm(call, RouterLogits(call, "gating_output").Apply("softmax"), "bias", 1);
          });
  Publish(functions, "topk_sigmoid", "top_k",
          "As topk_softmax, with a sigmoid, and a score of 0 for NaN. The weights are multiplied "
          "by the factor last.",
          Format("gating_output, e_score_correction_bias?, is_padding?, bool renormalize=False, "
                 "float routed_scaling_factor=1, {}",
                 kOutputs),
          [](Composer& call) {
            const Expression scores = RouterLogits(call, "gating_output").Apply("sigmoid");
            RouteAsVllm(call, scores.Apply("replace_nan"), "e_score_correction_bias",
                        call.Float("routed_scaling_factor"));
          });
  Publish(functions, "grouped_topk", "top_k",
          "The topk experts within the best topk_group groups, where a group's rank is the sum of "
          "its best two. scoring_func 1 first applies a sigmoid. The bias affects only the choice.",
          "scores, bias, int num_expert_group, int topk_group, int topk, bool renormalize=False, "
          "float routed_scaling_factor=1, int scoring_func=0, out topk_values, out topk_indices",
          RouteByGroupsAsVllm);
  Publish(functions, "topksoftmax_infinilm", "top_k", "The first two results of topk_softmax.",
          "input, int topk, bool norm, out values, out indices", RouteAsInfiniLm);
}

void DeclareRoutingForC(Functions& functions) {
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
}

}  // namespace infini::ops::compositions
