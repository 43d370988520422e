// What works along axes: reductions, ranks, scans, softmax, the norms and rotary embedding.
#include <limits>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/normalization.h"
#include "infini/ops/schemas/reduction.h"
#include "infini/ops/strides.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The input with all reduced axes as one, at the end. A 16-bit float is widened.
Tensor ReducedRows(const Call& c) {
  const ops::ReductionAxes axes(c.problem());
  const ops::Layout layout = ops::Joined(axes.kept, axes.reduced);
  const Tensor rows = c.View(0, layout).reshape({axes.kept.count(), axes.reduced.count()});
  return IsHalf(c.problem().output().dtype) ? rows.to(at::kFloat) : rows;
}

Tensor Mean(const Call& c) {
  const Tensor rows = ReducedRows(c);
  if (rows.is_floating_point()) return rows.mean(1).view(c.shape());
  return rows.sum(1).div(std::max<int64_t>(rows.size(1), 1), "trunc").view(c.shape());
}

// Of no elements it is the type's limit at the other end.
Tensor Extreme(const Call& c, bool is_largest) {
  const Tensor rows = ReducedRows(c);
  if (rows.size(1) > 0) return (is_largest ? rows.amax(1) : rows.amin(1)).view(c.shape());
  if (rows.is_floating_point())
    return at::full({}, is_largest ? -kInfinity : kInfinity, c.options());
  const ops::DataType dtype = c.problem().output().dtype;
  if (dtype == ops::DataType::kBool) return at::full({}, !is_largest, c.options());
  return at::full({}, is_largest ? IntegerRange(dtype).lowest : IntegerRange(dtype).highest,
                  c.options());
}

Tensor ArgExtreme(const Call& c) {
  const int64_t axis = c.attributes().GetInt("axis");
  const bool takes_last = c.attributes().GetBool("last");
  const Tensor x = takes_last ? c[0].flip(axis) : c[0];
  const Tensor found =
      c.attributes().GetBool("largest") ? x.argmax(axis, true) : x.argmin(axis, true);
  return takes_last ? x.size(axis) - 1 - found : found;
}

// ATen's own topk orders equal elements as it likes.
Tensor TopK(const Call& c) {
  const int64_t axis = at::maybe_wrap_dim(c.attributes().GetInt("axis"), c[0].dim());
  const auto [values, indices] =
      c[0].sort(/*stable=*/true, axis, c.attributes().GetBool("largest"));
  c.Deliver(indices.narrow(axis, 0, c.shape()[axis]), 1);
  return values.narrow(axis, 0, c.shape()[axis]);
}

Tensor RunningTotal(const Call& c) {
  const int64_t axis = c.problem().input(schema::RunningTotal::kAxis).values[0];
  const bool is_product = c.attributes().GetBool("product");
  const bool is_reversed = c.attributes().GetBool("reverse");
  const Tensor x = is_reversed ? c.Wide(0).flip(axis) : c.Wide(0);
  Tensor totals = is_product ? x.cumprod(axis) : x.cumsum(axis);
  if (c.attributes().GetBool("exclusive")) {
    totals = totals.roll(1, axis);
    totals.select(axis, 0).fill_(is_product ? 1 : 0);
  }
  return is_reversed ? totals.flip(axis) : totals;
}

// ATen's own rounds the logarithm of a probability near 1 to 0.
Tensor LogSoftmax(const Call& c) {
  const int64_t axis = c.attributes().GetInt("axis");
  const Tensor shifted = c.Wide(0) - c.Wide(0).amax(axis, true);
  const Tensor is_largest = shifted == 0;
  const Tensor rest = shifted.exp().masked_fill(is_largest, 0).sum(axis, true);
  return shifted - (rest + (is_largest.sum(axis, true) - 1)).log1p();
}

Tensor CausalSoftmax(const Call& c) {
  const Tensor x = c.Wide(0);
  const Tensor is_hidden = at::ones({x.size(-2), x.size(-1)}, c.options().dtype(at::kBool))
                               .triu(x.size(-1) - x.size(-2) + 1);
  return x.masked_fill(is_hidden, -kInfinity).softmax(-1).masked_fill(is_hidden, 0);
}

std::optional<Tensor> WideIfGiven(const Call& c, size_t input) {
  return c.has(input) ? std::optional(c.Wide(input)) : std::nullopt;
}

Tensor LayerNorm(const Call& c) {
  const int64_t axis = at::maybe_wrap_dim(c.attributes().GetInt("axis"), std::ssize(c.shape()));
  return at::layer_norm(c.Wide(0), c.shape().slice(axis),
                        WideIfGiven(c, schema::LayerNorm::kWeight),
                        WideIfGiven(c, schema::LayerNorm::kBias), c.attributes().GetFloat("eps"));
}

// The weight is the last input.
Tensor RmsNormOf(const Tensor& x, const Call& c) {
  return at::rms_norm(x, {x.size(-1)}, WideIfGiven(c, c.problem().inputs.size() - 1),
                      c.attributes().GetFloat("eps"));
}

Tensor AddRmsNorm(const Call& c) {
  const Tensor sum = c[0] + c[schema::AddRmsNorm::kResidual];
  c.Deliver(sum, 1);
  return RmsNormOf(sum.to(at::promote_types(sum.scalar_type(), at::kFloat)), c);
}

// The rows of cos or sin for each token, shaped to broadcast over its heads.
Tensor AnglesAtPositions(const Call& c, size_t table) {
  const Tensor positions = c[schema::Rope::kPositions].to(at::kLong);
  const int64_t table_rows = c.problem().input(table).shape()[0];
  const Tensor bad =
      positions.masked_select(at::logical_or(positions < 0, positions >= table_rows));
  if (bad.numel() > 0) ops::RefusePosition(bad[0].item<int64_t>(), table_rows);
  return at::embedding(c.Wide(table), positions).unsqueeze(-2);
}

Tensor Rope(const Call& c) {
  using enum schema::Rope::Input;
  const bool is_interleaved = c.attributes().GetBool("interleaved");
  const int64_t pair_axis = is_interleaved ? -1 : -2;
  // The first and the second element of each pair.
  const auto pairs_of = [&](size_t input) -> std::vector<Tensor> {
    if (input != kInput && c.has(kPositions)) return std::vector(2, AnglesAtPositions(c, input));
    const Tensor x = c.Wide(input);
    return (is_interleaved ? x.unflatten(-1, {-1, 2}) : x.unflatten(-1, {2, -1})).unbind(pair_axis);
  };
  const std::vector<Tensor> x = pairs_of(kInput);
  const std::vector<Tensor> cos = pairs_of(kCos);
  const std::vector<Tensor> sin = pairs_of(kSin);
  const int direction = c.attributes().GetBool("inverse") ? -1 : 1;
  return at::stack(
             {x[0] * cos[0] - x[1] * sin[0] * direction, x[1] * cos[1] + x[0] * sin[1] * direction},
             pair_axis)
      .flatten(-2);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it counts the lambdas as called.
const Table kAlongAxesRows = {
    {"add_rms_norm", AddRmsNorm},
    {"arg_extreme", ArgExtreme},
    {"causal_softmax", CausalSoftmax},
    {"layer_norm", LayerNorm},
    {"log_softmax", LogSoftmax},
    {"reduce_max", [](const Call& c) { return Extreme(c, true); }},
    {"reduce_mean", Mean},
    {"reduce_min", [](const Call& c) { return Extreme(c, false); }},
    {"reduce_prod", [](const Call& c) { return ReducedRows(c).prod(1).view(c.shape()); }},
    {"reduce_sum", [](const Call& c) { return ReducedRows(c).sum(1).view(c.shape()); }},
    {"rms_norm", [](const Call& c) { return RmsNormOf(c.Wide(0), c); }},
    {"rope", Rope},
    {"running_log_sum_exp",
     [](const Call& c) { return c.Wide(0).logcumsumexp(c.attributes().GetInt("axis")); }},
    {"running_total", RunningTotal},
    {"softmax", [](const Call& c) { return c.Wide(0).softmax(c.attributes().GetInt("axis")); }},
    {"top_k", TopK},
};

}  // namespace
}  // namespace infini::aten
