// The layers of a language model around its attention.
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

void Embedding(Composer& call) {
  const Expression weight = OfRank(call.Input("weight"), "weight", 2, "[vocabulary, size]");
  const Expression rows =
      Gathered(weight, InRange(call.Indices("input"), "input", SizeAt(weight, 0) - 1), 0);
  if (!call.Has("max_norm")) return call.Write("out", rows);
  if (!(call.Float("norm_type") >= 0)) Fail(Error::Kind::kArgument, "norm_type must be 0 or more");
  const Expression wide = rows.Widened();
  const Expression norms = NormOver(wide, call.Float("norm_type"), -1);
  const Expression most = wide.Like(call.Float("max_norm"));
  call.Write("out", Where(most < norms, wide * (most / (norms + 1e-7)), wide), weight.dtype());
}

void SelectLastTokens(Composer& call) {
  const Expression hidden = OfRank(call.Input("hidden"), "hidden", 3, "[batch, tokens, size]");
  const Expression rows = hidden.Apply("flatten", {{"axis", 2}});
  const Expression ends = Sliced(OfRank(call.Indices("offsets"), "offsets", 1, "[sequences + 1]"),
                                 0, 1, Expression::kEnd);
  call.Write(
      "out",
      Gathered(rows, InRange(ends + -1, "offsets - 1", SizeAt(rows, 0) - 1), 0).Unsqueeze(0));
}

// The row of the positions that each pair of elements takes its angle from.
Floats RowsOfPairs(const Composer& call, int64_t pairs) {
  const int64_t time = call.IntAtLeast("section_t", 1);
  const int64_t height = call.IntAtLeast("section_h", 1);
  const int64_t width = call.IntAtLeast("section_w", 1);
  if (std::max({time, height, width}) > pairs || time + height + width != pairs) {
    Fail(Error::Kind::kArgument, "the sections must add up to {}, which is half of rotary_dim",
         pairs);
  }
  Floats rows(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    if (!call.Flag("interleaved")) {
      rows[pair] = (pair >= time ? 1 : 0) + (pair >= time + height ? 1 : 0);
    } else if (pair < 3 * (pair % 3 == 1 ? height : width)) {
      rows[pair] = static_cast<double>(pair % 3);
    }
  }
  return rows;
}

void MultimodalRope(Composer& call) {
  const int64_t head_size = call.IntAtLeast("head_size", 1);
  const int64_t rotated = call.IntAtLeast("rotary_dim", 2);
  if (rotated % 2 != 0 || rotated > head_size) {
    Fail(Error::Kind::kArgument, "rotary_dim is {}, but must be even and at most {}", rotated,
         head_size);
  }
  const int64_t pairs = rotated / 2;
  const int64_t tokens = SizeAt(OfRank(call.Input("q"), "q", 2, "[tokens, heads * size]"), 0);
  const Expression cosines = Shaped(call.Input("cos"), "cos", {-1, pairs}, "[positions, pairs]");
  Expression positions = InRange(call.Indices("positions"), "positions", SizeAt(cosines, 0) - 1);
  if (positions.rank() == 1) positions = Expanded(positions, {3, 1});
  positions = Gathered(Shaped(positions, "positions", {3, tokens}, "[3, tokens]"),
                       call.Constant(DataType::kInt64, RowsOfPairs(call, pairs)), 0);
  const auto at_positions = [&](const Expression& table) {
    return table.With("gather_elements", {Swapped(positions, 0, 1)}).Widened().Unsqueeze(1);
  };
  const Expression cosine = at_positions(cosines);
  const Expression sine =
      at_positions(Shaped(call.Input("sin"), "sin", ShapeOf(cosines), "like cos"));
  for (const auto& [input, output] : {std::pair{"q", "q_out"}, {"k", "k_out"}}) {
    const Expression x = Shaped(call.Real(input), input, {tokens, -1}, "[tokens, heads * size]");
    const Expression heads = Reshaped(x, {tokens, SizeAt(x, 1) / head_size, head_size});
    const Expression first = Sliced(heads, 2, 0, pairs);
    const Expression second = Sliced(heads, 2, pairs, rotated);
    const Expression turned =
        Joined({first * cosine - second * sine, second * cosine + first * sine,
                Sliced(heads, 2, rotated, head_size)},
               2);
    call.WriteReal(output, Reshaped(turned, ShapeOf(x)));
  }
}

// The weight is [out, in], or else [in, out]. It keeps its type, so it is not copied.
Expression Project(Composer& call, const Expression& x, const char* name) {
  const Expression weight = OfRank(call.Input(name), name, 2, "a matrix");
  const bool is_out_by_in = SizeAt(weight, 1) == SizeAt(x, -1);
  return MatMul(x.Cast(weight.dtype()), is_out_by_in ? Swapped(weight, 0, 1) : weight).Widened();
}

void FeedForward(Composer& call) {
  const Expression normalized =
      call.Real("input").With("rms_norm", {call.Real("norm_weight")}, {{"eps", call.Float("eps")}});
  const auto [gate, up] = GateAndUp(Project(call, normalized, "gate_up_weight"), "gate_up_weight");
  const Expression gated = up.With("swiglu", {gate});
  const Expression result = Project(call, gated, "down_weight");
  call.WriteReal("out", call.Has("residual") ? result + call.Real("residual") : result);
}

void DeltaNetGates(Composer& call) {
  const Expression a = call.Real("a");
  const Expression step =
      Softplus(a + call.Real("dt_bias"), call.Float("beta"), call.Float("threshold"));
  call.Write("g", call.Real("a_log").Apply("exp").Apply("neg") * step);
  call.Write("beta_out", call.Real("b").Apply("sigmoid"));
}

}  // namespace

void DeclareTokens(Functions& functions) {
  Publish(functions, "embedding", "gather",
          "The rows of weight [vocabulary, size] at the indices in input, none of which may be "
          "negative. A row whose norm exceeds max_norm is scaled down to it, in the result alone. "
          "padding_idx and the flags concern only training.",
          "input, weight, int padding_idx?, float max_norm?, float norm_type=2, "
          "bool scale_grad_by_freq=False, bool sparse=False, out out",
          Embedding);
  AddShortForm(functions.back(),
               "input, weight, int padding_idx, bool scale_grad_by_freq, bool sparse, out out");
  AddShortForm(functions.back(), "input, weight, out out");
  Publish(
      functions, "mrope", "concat",
      "Rotates q and k [tokens, heads * head_size] by tables [n, rotary_dim / 2]. Pair j is (j, j "
      "+ rotary_dim / 2). Each of three sections of the pairs has its own row of positions [3, "
      "tokens]. The sections follow each other, or take turns if interleaved.",
      "q, k, cos, sin, positions, int head_size, int rotary_dim, int section_t, int section_h, "
      "int section_w, bool interleaved, out q_out, out k_out",
      MultimodalRope);
}

void DeclareTokensForC(Functions& functions) {
  Declare(functions, "select_last_token_hidden", "hidden, offsets, out out", SelectLastTokens);
  Declare(functions, "fused_ffn",
          "input, residual?, norm_weight, gate_up_weight, down_weight, float eps, out out",
          FeedForward);
  Declare(functions, "fused_gated_delta_net_gating",
          "a_log, a, b, dt_bias, float beta, float threshold, out g, out beta_out", DeltaNetGates);
}

}  // namespace infini::ops::compositions
