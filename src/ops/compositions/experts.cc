// The layers of a mixture of experts.
#include "base/arithmetic.h"
#include "infini/ops/schemas/serving.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Expression ActivateExpert(const Composer& call, const Expression& x) {
  const size_t activation = Choose(call, "activation", {"silu", "swiglu", "situglu"});
  if (activation == 0) return x.Apply("silu");
  const auto [gate, up] = GateAndUp(x, "w1");
  if (activation == 1) return up.With("swiglu", {gate});
  return (gate * 0.25).Apply("tanh") * gate.Apply("sigmoid") * (up * 0.04).Apply("tanh") * 100;
}

// The product of tokens with the experts that they choose, in layer 1 or 2.
using ExpertLayer =
    std::function<Expression(int layer, const Expression& x, const Expression& experts)>;

void MixExperts(Composer& call, const Expression& x, int64_t count, const ExpertLayer& multiply) {
  const Expression experts = InRange(call.Indices("experts"), "experts", count - 1);
  const Expression hidden = ActivateExpert(call, multiply(1, x, experts));
  const Expression each =
      multiply(2, hidden.Apply("flatten", {{"axis", 2}}), Reshaped(experts, {CountOf(experts), 1}));
  const Expression scales =
      Shaped(call.Real("scales"), "scales", ShapeOf(experts), "[tokens, choices]");
  const Expression by_token =
      Reshaped(each, {SizeAt(experts, 0), SizeAt(experts, 1), SizeAt(each, -1)});
  call.WriteReal("out", SumOver(by_token * scales.Cast(x.dtype()).Unsqueeze(-1), 1));
}

// Of both layers' weights.
int64_t ExpertCount(Composer& call, const char* first, const char* second) {
  const int64_t count = SizeAt(OfRank(call.Input(first), first, 3, "[experts, out, in]"), 0);
  Shaped(call.Input(second), second, {count, -1, -1}, "[experts, out, in]");
  return count;
}

void FusedExperts(Composer& call) {
  const auto multiply = [&](int layer, const Expression& x, const Expression& experts) {
    const Expression weight = Swapped(call.Input(Format("w{}", layer)), 1, 2);
    return x.With("grouped_matmul", {weight, experts, call.Real(Format("b{}", layer))});
  };
  MixExperts(call, call.Real("input"), ExpertCount(call, "w1", "w2"), multiply);
}

void FusedMxfp4Experts(Composer& call) {
  const auto multiply = [&](int layer, const Expression& x, const Expression& experts) {
    if (layer == 1) return MultiplyByMxfp4(call, x, "w1_packed", "w1_scales", experts, {});
    return MultiplyByMxfp4(call, x, "w2_packed", "w2_scales", experts, {});
  };
  MixExperts(call, AtMostFloat32(call, "input"), ExpertCount(call, "w1_packed", "w2_packed"),
             multiply);
}

// topk_ids through the expert_map, if there is one. A negative expert stands for none.
Expression MappedExperts(Composer& call, std::optional<int64_t> count) {
  const Expression map = OfRank(call.Indices("expert_map"), "expert_map", 1, "[experts]");
  const Expression ids = call.Indices("topk_ids");
  if (map) count = CountOf(map);
  if (!count) return ids;
  const Expression is_absent = ids < ids.Like(0);
  const Expression present = InRange(Max(ids, ids.Like(0)), "topk_ids", *count - 1);
  return Where(is_absent, ids.Like(-1), map ? Gathered(map, present, 0) : present);
}

void SumExperts(Composer& call) {
  Expression x = OfRank(call.Input("input"), "input", 3, "[tokens, choices, size]");
  if (call.Has("topk_ids")) {
    const Expression experts = Shaped(MappedExperts(call, std::nullopt), "topk_ids",
                                      {SizeAt(x, 0), SizeAt(x, 1)}, "[tokens, choices]");
    x = Where((experts < experts.Like(0)).Unsqueeze(-1), x.Like(0), x);
  } else if (call.Has("expert_map")) {
    Fail(Error::Kind::kArgument, "expert_map needs topk_ids");
  }
  call.Write("output", SumOver(x, 1));
}

// The length of an output list, which the caller may make longer than it must be.
int64_t RoomIn(const Composer& call, const char* name, int64_t needed) {
  if (!call.Has(name)) return needed;
  const Sizes& shape = call.Output(name).shape();
  if (shape.size() == 1 && shape[0] >= needed) return shape[0];
  Fail(Error::Kind::kShape, "{} must be a list of at least {}, but is {}", name, needed,
       ListText(shape));
}

void AlignExperts(Composer& call) {
  const int64_t count = call.IntAtLeast("num_experts", 1);
  const int64_t block = call.IntAtLeast("block_size", 1);
  Expression experts = Reshaped(MappedExperts(call, count), {-1});
  if (call.Has("expert_map")) {
    const Expression present = InRange(Max(experts, experts.Like(0)), "expert_map", count - 1);
    experts = Min(experts, present);
  }
  const int64_t choices = CountOf(experts);
  const int64_t needed = CheckedAdd(choices, CheckedMultiply(std::min(choices, count), block - 1));
  if (needed > INT32_MAX)
    Fail(Error::Kind::kArgument, "block_size is too large for int32 positions");
  const Expressions lists =
      call.Apply(schema::SortByExpert::kName, {experts},
                 {{"experts", count},
                  {"block_size", block},
                  {"length", RoomIn(call, "sorted_token_ids", needed)},
                  {"blocks", RoomIn(call, "experts_ids", CeilDivide(needed, block))}});
  call.Write("sorted_token_ids", lists[0]);
  call.Write("experts_ids", lists[1]);
  call.Write("num_tokens_post_pad", lists[2]);
}

}  // namespace

void DeclareExperts(Functions& functions) {
  Publish(
      functions, "fused_moe", "grouped_matmul",
      "For each token of input [tokens, size], the sum over its experts [tokens, choices] of "
      "scale * (w2 @ activation(w1 @ input + b1) + b2). The weights are [experts, out, in]. The "
      "activation is \"silu\", or \"swiglu\" or \"situglu\" with the gate first.",
      "input, experts, scales, w1, w2, b1?, b2?, str activation=\"swiglu\", out out", FusedExperts);
  Publish(functions, "fused_moe_mxfp4", "grouped_matmul",
          "As fused_moe, for weights as in mxfp4_dequantize, which are read as they are stored.",
          "input, experts, scales, w1_packed, w1_scales, w2_packed, w2_scales, "
          "str activation=\"swiglu\", out out",
          FusedMxfp4Experts);
  Publish(functions, "moe_sum", "reduce_sum",
          "Sums input [tokens, choices, size] over the choices, except those whose expert is "
          "negative, or maps to a negative one.",
          "input, topk_ids?, expert_map?, out output", SumExperts);
  AddShortForm(functions.back(), "input, out output");
  Publish(
      functions, "moe_align_block_size", schema::SortByExpert::kName,
      "Lists the flat positions of topk_ids by rising expert, each expert's in whole blocks that "
      "are padded with the size of topk_ids. experts_ids is the expert of each block, and -1 "
      "after the last. The third result is the used length. expert_map renumbers the experts, "
      "and a negative one is left out.",
      "topk_ids, expert_map?, int num_experts, int block_size, out sorted_token_ids, "
      "out experts_ids, out num_tokens_post_pad",
      AlignExperts);
}

void DeclareExpertsForC(Functions& functions) {
  Declare(functions, "moe_fused_dense",
          "input, w1, w2, scales, experts, sorted_token_ids, expert_ids, num_tokens_post_padded, "
          "str activation=\"swiglu\", out out",
          FusedExperts);
}

}  // namespace infini::ops::compositions
