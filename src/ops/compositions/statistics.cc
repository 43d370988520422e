// Sums, moments, norms and ranks along axes.
#include <cmath>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

void SumOfAxes(Composer& call) {
  const Expression x = call.Input("input");
  call.Write("out", Reduced("reduce_sum", x, call.List("dim"), call.Flag("keepdim")));
}

void AllOfAxes(Composer& call) {
  const Expression is_zero =
      call.Input("input").Cast(DataType::kBool).Apply("logical_not").Cast(DataType::kInt64);
  const Expression zeros = Reduced("reduce_sum", is_zero, call.List("dim"), call.Flag("keepdim"));
  call.Write("out", Equal(zeros, zeros.Like(0)));
}

void Variance(Composer& call) {
  const Expression x = call.Real("input");
  const Sizes axes = call.List("dim");
  const Expression mean = Reduced("reduce_mean", x, axes, true);
  const Expression centred = x - mean;
  const Expression squares = Reduced("reduce_sum", centred * centred, axes, call.Flag("keepdim"));
  const int64_t count = CountOf(x) / std::max<int64_t>(CountOf(mean), 1);
  const int64_t freedom = std::max<int64_t>(count - (call.Flag("unbiased") ? 1 : 0), 0);
  call.WriteReal("out", squares / x.Like(static_cast<double>(freedom)));
  if (call.Has("mean")) call.WriteReal("mean", Reshaped(mean, ShapeOf(squares)));
}

void LayerNormWithStatistics(Composer& call) {
  const Expression x = call.Real("input");
  const Expression centred = x - x.Reduce("reduce_mean", {-1});
  const Expression deviation =
      (Reduced("reduce_mean", centred * centred, {-1}, false) + call.Float("eps")).Apply("sqrt");
  const Expression standardized = centred / deviation.Unsqueeze(-1);
  const auto per_column = [&](const char* name) {
    return Shaped(call.Real(name), name, {SizeAt(x, -1)}, "[columns]");
  };
  const Expression scaled = standardized * per_column("weight");
  call.WriteReal("out", call.Has("bias") ? scaled + per_column("bias") : scaled);
  call.WriteReal("standardized", standardized);
  call.WriteReal("deviation", deviation);
}

void LogSoftmaxToAnyFloat(Composer& call) {
  call.WriteAsAnyFloat("out", call.Real("input").Apply("log_softmax", {{"axis", call.Int("dim")}}));
}

void LpNormalize(Composer& call) {
  const Expression x = call.Real("input");
  const Expression norm = NormOver(x, call.Float("p"), call.Int("axis"));
  call.WriteReal("out", x / Max(norm, x.Like(call.Float("eps"))));
}

void LogCumSumExp(Composer& call) {
  Expression x = call.Real("input");
  const int64_t axis = AxisOf(x, call.Int("axis"));
  if (call.Flag("reverse")) x = Flipped(x, axis);
  Expression totals = x.Apply("running_log_sum_exp", {{"axis", axis}});
  if (call.Flag("exclusive") && SizeAt(x, axis) > 0) {
    totals = Sliced(totals, axis, 0, -1)
                 .With("pad", {x.Integers({1, 0}), x.Like(-HUGE_VAL), x.Integers({axis})});
  }
  call.WriteReal("out", call.Flag("reverse") ? Flipped(totals, axis) : totals);
}

void Histogram(Composer& call) {
  const Expression x = Reshaped(call.Real("input"), {-1}).Cast(DataType::kFloat64);
  const int64_t bins = call.IntAtLeast("bins", 1);
  const double min = call.Float("min");
  const double max = call.Float("max");
  if (!(min <= max) || std::isinf(max - min)) {
    Fail(Error::Kind::kArgument, "min is {} and max is {}, which is no finite range", min, max);
  }
  Expression low = x.Like(min);
  Expression high = x.Like(max);
  if (min == max && CountOf(x) > 0) {
    low = x.Reduce("reduce_min", {0});
    high = x.Reduce("reduce_max", {0});
    const Expression margin = Equal(low, high).Cast(x.dtype());
    low = low - margin;
    high = high + margin;
  }
  const auto count = static_cast<double>(bins);
  const Expression bin =
      ((x - low) * count / (high - low)).Apply("clamp", {{"min", 0.0}, {"max", count - 1}});
  const Expression is_inside =
      low.With("less_equal", {x}).With("logical_and", {x.With("less_equal", {high})});
  const Expression counts =
      Expanded(x.Like(0), {bins})
          .With("scatter_elements", {bin.Cast(DataType::kInt64), is_inside.Cast(x.dtype())},
                {{"reduction", "add"}});
  call.Write("out", counts, call.Output("out").dtype);
}

void SortedTop(Composer& call) {
  const Expression x = call.Input("input");
  const int64_t axis = call.Int("dim");
  const Expressions top = TopOf(call, x, call.Int("k"), axis, call.Flag("largest"));
  call.Write("values", top[0]);
  call.WriteIndices("indices", top[1], SizeAt(x, axis) - 1);
}

void KthValue(Composer& call) {
  const Expression x = call.Input("input");
  const int64_t axis = call.Int("dim");
  const int64_t k = call.IntAtLeast("k", 1);
  const Expressions smallest = TopOf(call, x, k, axis, false);
  const auto last = [&](const Expression& ranked) {
    return call.Flag("keepdim") ? Sliced(ranked, axis, k - 1, k) : Picked(ranked, axis, k - 1);
  };
  call.Write("values", last(smallest[0]));
  call.WriteIndices("indices", last(smallest[1]), SizeAt(x, axis) - 1);
}

}  // namespace

void DeclareStatistics(Functions& functions) {
  Declare(functions, "sum", "input, ints dim?, bool keepdim, out out", SumOfAxes);
  Declare(functions, "all", "input, ints dim?, bool keepdim, out out", AllOfAxes);
  Declare(functions, "var", "input, ints dim?, bool unbiased, bool keepdim, out out", Variance);
  Declare(functions, "var_mean", "input, ints dim?, bool unbiased, bool keepdim, out out, out mean",
          Variance);
  Declare(functions, "layer_norm_with_statistics",
          "input, weight, bias?, float eps, out out, out standardized, out deviation",
          LayerNormWithStatistics);
  Declare(functions, "log_softmax_to", "input, int dim, out out", LogSoftmaxToAnyFloat);
  Declare(functions, "lp_norm", "input, int axis, float p, float eps, out out", LpNormalize);
  Declare(functions, "logcumsumexp", "input, int axis, bool exclusive, bool reverse, out out",
          LogCumSumExp);
  Declare(functions, "histc", "input, int bins, float min, float max, out out", Histogram);
  Declare(functions, "topk", "input, int k, int dim, bool largest, out values, out indices",
          SortedTop);
  Declare(functions, "kthvalue", "input, int k, int dim, bool keepdim, out values, out indices",
          KthValue);
}

}  // namespace infini::ops::compositions
