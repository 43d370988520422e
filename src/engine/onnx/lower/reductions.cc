// Reductions, running totals and determinants.
#include <limits>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

// Applies a core reduction with the node's axes.
class Reducer {
 public:
  Reducer(OnnxNode& node, int64_t axes_input_since)
      : axes_(node.IntegersSince(axes_input_since, 1, "axes")),
        keep_dims_(node.Flag("keepdims", true)),
        empty_is_none_(node.Flag("noop_with_empty_axes")) {}

  Term Apply(const char* op, Term x, bool always_keep_dims = false) const {
    return x.With(
        op, {axes_},
        {{"keep_dims", keep_dims_ || always_keep_dims}, {"empty_is_none", empty_is_none_}});
  }
  Term Sum(Term x) const { return Apply("reduce_sum", x); }

 private:
  Term axes_;
  bool keep_dims_;
  bool empty_is_none_;
};

Lowering Reduce(const char* op, int64_t axes_input_since = 18) {
  return [=](OnnxNode& node) { return Reducer(node, axes_input_since).Apply(op, node.Input(0)); };
}

// With this attribute, it is InfiniTensor's sum over the ranks, and reduces no axis.
Outputs LowerReduceSum(OnnxNode& node) {
  if (!node.Has("communicator")) return Reduce("reduce_sum", 13)(node);
  for (const char* attribute : {"communicator", "keepdims", "noop_with_empty_axes"}) {
    node.Ignore(attribute);
  }
  const Term axes = node.IntegersSince(13, 1, "axes");
  if (axes != nullptr && axes.KnownSize(0) != 0) Fail("with a communicator, it can have no axes");
  return node.Input(0).Apply("all_reduce");
}

Lowering ReduceBy(Term (*formula)(const Reducer& reducer, Term x)) {
  return [formula](OnnxNode& node) {
    const Term x = node.Input(0);
    return formula(Reducer(node, 18), x.Widened()).Cast(x.dtype());
  };
}

Term SumOfMagnitudes(const Reducer& reducer, Term x) { return reducer.Sum(x.Apply("abs")); }
Term SumOfSquares(const Reducer& reducer, Term x) { return reducer.Sum(x * x); }
Term EuclideanNorm(const Reducer& reducer, Term x) {
  return SumOfSquares(reducer, x.AsReal()).Apply("sqrt");
}
Term LogOfSum(const Reducer& reducer, Term x) { return reducer.Sum(x.AsReal()).Apply("log"); }

Term LogOfSumOfExponentials(const Reducer& reducer, Term x) {
  x = x.AsReal();
  const double largest = x.dtype() == DataType::kFloat32 ? std::numeric_limits<float>::max()
                                                         : std::numeric_limits<double>::max();
  // An infinite shift would give NaN.
  const Term shift = reducer.Apply("reduce_max", x, true).Clamp(-largest, largest);
  return LogOfSum(reducer, (x - shift).Apply("exp")) + reducer.Sum(shift);
}

Lowering RunningTotal(bool is_product) {
  return [is_product](OnnxNode& node) {
    return node.Input(0).With("running_total", {node.Input(1)},
                              {{"product", is_product},
                               {"exclusive", node.Flag("exclusive")},
                               {"reverse", node.Flag("reverse")}});
  };
}

Term LogCumSumExp(OnnxNode& node) {
  return node.Input(0).Apply("running_log_sum_exp", {{"axis", node.Int("axis", 0)}});
}

}  // namespace

Term AxesFrom(Term x, int64_t first) {
  Graph& graph = x.graph();
  const Term limit = first < 0 ? Term(graph.Integers({0})) : x.Shape().Shape();
  return graph.Apply("range", {graph.Integers({first}), limit, graph.Integers({1})});
}

void AddReductionLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"CumProd", RunningTotal(true)},
      {"CumSum", RunningTotal(false)},
      {"Det", As("determinant")},
      {"LogCumSumExp", LogCumSumExp},
      {"ReduceL1", ReduceBy(SumOfMagnitudes)},
      {"ReduceL2", ReduceBy(EuclideanNorm)},
      {"ReduceLogSum", ReduceBy(LogOfSum)},
      {"ReduceLogSumExp", ReduceBy(LogOfSumOfExponentials)},
      {"ReduceMax", Reduce("reduce_max")},
      {"ReduceMean", Reduce("reduce_mean")},
      {"ReduceMin", Reduce("reduce_min")},
      {"ReduceProd", Reduce("reduce_prod")},
      {"ReduceSum", LowerReduceSum},
      {"ReduceSumSquare", ReduceBy(SumOfSquares)},
  });
}

}  // namespace infini::engine::onnx
