// Operators that read or write by index, or find indices.
#include <algorithm>
#include <cmath>

#include "engine/graph/keep_float32.h"
#include "engine/graph/text.h"
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Lowering GatherAlongAxis(const char* op) {
  return [op](OnnxNode& node) {
    return node.Input(0).With(op, {node.Input(1)}, {{"axis", node.Int("axis", 0)}});
  };
}

Term GatherND(OnnxNode& node) {
  return node.Input(0).With("gather_nd", {node.Input(1)},
                            {{"batch_axes", node.Int("batch_dims", 0)}});
}

// One way to name places in a tensor.
struct Places {
  const char* gather;
  const char* scatter;
  Term indices;
  ops::Attributes attributes = {};

  Term Read(Term data) const { return data.With(gather, {indices}, attributes); }
  Term Merge(Term data, Term updates, std::string_view reduction = "add") const {
    ops::Attributes all = attributes;
    all.Set({"reduction", std::string(reduction)});
    return data.With(scatter, {indices, updates}, all);
  }
};

// Rounded down. Quotients and remainders are summed apart, so that no sum overflows.
Term ScatterIntegerMean(const Places& places, Term data, Term updates, Term counts) {
  const auto quotient = [](Term x, Term n) { return x / n; };
  const auto remainder = [](Term x, Term n) { return x - x / n * n; };
  const Term counts_of_updates = places.Read(counts);
  const Term whole = places.Merge(quotient(data, counts), quotient(updates, counts_of_updates));
  const Term rest = places.Merge(remainder(data, counts), remainder(updates, counts_of_updates));
  return whole + (rest - Combine("remainder", rest, counts)) / counts;
}

// The mean of each element and the updates that reach it.
Term ScatterMean(const Places& places, Term data, Term updates) {
  const DataType dtype = data.dtype();
  if (updates.dtype() != dtype || !(IsFloat(dtype) || IsInteger(dtype))) {
    Fail("a mean needs data and updates of one numeric type, but they are {} and {}", NameOf(dtype),
         NameOf(updates.dtype()));
  }
  const DataType integers = dtype == DataType::kUInt64 ? dtype : DataType::kInt64;
  data = data.Cast(IsFloat(dtype) ? DataType::kFloat64 : integers);
  updates = updates.Cast(data.dtype());
  const auto ones_like = [](Term x) { return x.Like(1).Expand({x.Shape()}); };
  const Term counts = places.Merge(ones_like(data), ones_like(updates));
  if (IsInteger(dtype)) return ScatterIntegerMean(places, data, updates, counts).Cast(dtype);
  const Term mean = places.Merge(data, updates) / counts;
  if (dtype != DataType::kFloat64) return mean.Cast(dtype);
  // No wider type holds its sums, so where they overflow, they are taken at a smaller scale.
  constexpr double kScale = 0x1p-64;
  const Term scaled_mean = places.Merge(data * kScale, updates * kScale) / counts;
  return Where(mean.Apply("abs") < HUGE_VAL, mean, scaled_mean / kScale);
}

Term ScatterAt(OnnxNode& node, const Places& places) {
  const std::string_view reduction =
      node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  return reduction == "mean" ? ScatterMean(places, node.Input(0), node.Input(2))
                             : places.Merge(node.Input(0), node.Input(2), reduction);
}

Term ScatterElements(OnnxNode& node) {
  return ScatterAt(
      node,
      {"gather_elements", "scatter_elements", node.Input(1), {{"axis", node.Int("axis", 0)}}});
}

Term ScatterND(OnnxNode& node) {
  return ScatterAt(node, {"gather_nd", "scatter_nd", node.Input(1)});
}

// The number of elements in the axes after one.
Term CountAfter(Term x, int64_t axis) {
  x.Size(axis);  // Checks the axis.
  return axis == -1 ? List(x.graph(), {1}) : x.Count(std::min<int64_t>(axis, ops::kMaxRank) + 1);
}

Term TensorScatter(OnnxNode& node) {
  const Term cache = node.Input(0);
  const Term update = node.Input(1);
  const int64_t axis = node.Int("axis", -2);
  if (axis == 0 || -cache->rank().value_or(0) == axis) Fail("axis must not be that of the batch");
  const Term batch = cache.Size(0);
  const auto in_four_axes = [&](Term x) {
    return x.Reshape({batch, cache.Count(1, axis), x.Size(axis), CountAfter(cache, axis)});
  };
  const Term starts = OrElse(node.OptionalInput(2), node.List({0}).Expand({batch}));
  Term positions = starts.Reshape({batch, 1, 1, 1}) + Iota(update.Size(axis)).Unsqueeze({1});
  positions = node.Choice("mode", {"linear", "circular"}) == "circular"
                  ? Combine("remainder", positions, cache.Size(axis))
                  : positions.UpTo(cache.Size(axis) - 1, "the range from write_indices");
  const Term updates = in_four_axes(update);
  return in_four_axes(cache)
      .With("scatter_elements", {positions.Expand({updates.Shape()}), updates}, {{"axis", 2}})
      .Reshape({cache.Shape()});
}

Term NonZeros(Term x) { return x.With("nonzero", {x.Apply("count_nonzero")}); }

Term Compress(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term indices = NonZeros(node.Input(1).WithRank(1, "a list")).At(0, 0);
  return node.Has("axis") ? x.Gather(node.Int("axis"), indices)
                          : x.Reshape({x.Count()}).Gather(0, indices);
}

Term OneHot(OnnxNode& node) {
  const int64_t axis = node.Int("axis", -1);
  Term indices = node.Input(0).Cast(DataType::kInt64).Unsqueeze({axis});
  const Term depth = node.Input(1).Cast(DataType::kInt64).Reshape({});
  const Term values = node.Input(2).Reshape({2});
  if (node.opset() >= 11) indices = Where(indices < 0, indices + depth, indices);
  return Where(IsIndex(indices, depth, axis), values.At(0, 1), values.At(0, 0));
}

Term ReverseSequence(OnnxNode& node) {
  const int64_t batch_axis = node.Int("batch_axis", 1);
  const int64_t time_axis = node.Int("time_axis", 0);
  if (std::minmax(batch_axis, time_axis) != std::minmax<int64_t>(0, 1)) {
    Fail("batch_axis and time_axis must be 0 and 1, but are {} and {}", batch_axis, time_axis);
  }
  const Term x = node.Input(0);
  const Term lengths =
      node.Input(1).Reshape({x.Size(batch_axis), 1}).UpTo(x.Size(time_axis), "sequence_lens");
  const Term times = Iota(x.Size(time_axis));
  const Term sources = Where(times < lengths, lengths - 1 - times, times);
  const Term entries = Iota(x.Size(batch_axis)).Unsqueeze({1});
  const Term rows = batch_axis == 0 ? entries * x.Size(1) + sources
                                    : (sources * x.Size(1) + entries).Transpose({1, 0});
  return x.Reshape({x.Count(0, 2), x.Count(2)}).With("gather", {rows}).Reshape({x.Shape()});
}

// The positions of the elements, from the smallest to the largest.
Term RisingOrder(Term list) {
  return list.graph().ApplyForAll("top_k", {list, list.Size(0)}, {{"largest", false}})[1];
}

Outputs Unique(OnnxNode& node) {
  Term x = Rounded(node.Input(0));
  if (!node.Has("axis")) x = x.Reshape({x.Count()});
  const int64_t axis = node.Int("axis", 0);
  const Term before = x.Count(0, axis);
  const Term after = CountAfter(x, axis);
  const Term rows = AsSortKeys(x)
                        .Reshape({before, x.Size(axis), after})
                        .Transpose({1, 0, 2})
                        .Reshape({x.Size(axis), before * after});
  const std::vector<Value*> groups = node.graph().ApplyForAll("unique_rows", {rows});
  const Term count = groups[3];
  Term firsts = Term(groups[0]).Slice(0, 0, count);
  Term inverse = groups[1];
  Term sizes = Term(groups[2]).Slice(0, 0, count);
  if (!node.Flag("sorted", true)) {
    const Term order = RisingOrder(firsts);
    firsts = firsts.Gather(0, order);
    sizes = sizes.Gather(0, order);
    inverse = RisingOrder(order).Gather(0, inverse);
  }
  return {x.Gather(axis, firsts), firsts, inverse, sizes};
}

Outputs TopK(OnnxNode& node) {
  node.Ignore("sorted");  // Without it any order will do.
  const Term k = node.opset() < 10 ? node.List({node.Int("k")}) : node.Input(1);
  const std::vector<Value*> outputs = node.graph().ApplyForAll(
      "top_k", {node.Input(0), k},
      {{"axis", node.Int("axis", -1)}, {"largest", node.Flag("largest", true)}});
  return {outputs.begin(), outputs.end()};
}

Lowering ArgExtreme(bool largest) {
  return [largest](OnnxNode& node) {
    const int64_t axis = node.Int("axis", 0);
    const Term indices = node.Input(0).Apply(
        "arg_extreme",
        {{"axis", axis}, {"largest", largest}, {"last", node.Flag("select_last_index")}});
    return node.Flag("keepdims", true) ? indices : indices.Squeeze({axis});
  };
}

}  // namespace

Term IsIndex(Term indices, Term depth, int64_t axis) {
  return Equal(indices, Iota(depth).Cast(indices.dtype()).AlongAxisOf(indices, axis));
}

void AddIndexingLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"ArgMax", ArgExtreme(true)},
      {"ArgMin", ArgExtreme(false)},
      {"Compress", Compress},
      {"Gather", GatherAlongAxis("gather")},
      {"GatherElements", GatherAlongAxis("gather_elements")},
      {"GatherND", GatherND},
      {"OneHot", OneHot},
      {"ReverseSequence", ReverseSequence},
      {"Scatter", ScatterElements},
      {"ScatterElements", ScatterElements},
      {"ScatterND", ScatterND},
      {"TensorScatter", TensorScatter},
      {"TopK", TopK},
      {"Unique", Unique},
  });
  lowerings["NonZero"] = [](OnnxNode& node) { return NonZeros(Rounded(node.Input(0))); };
}

}  // namespace infini::engine::onnx
