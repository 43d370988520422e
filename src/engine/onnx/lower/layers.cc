// Matrix products, convolution and pooling.
#include <algorithm>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

std::string_view AutoPad(OnnxNode& node) {
  if (node.String("auto_pad", "NOTSET").empty()) return "NOTSET";
  return node.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

ops::Attributes WindowAttributes(OnnxNode& node) {
  ops::Attributes attributes{{"strides", node.Ints("strides")},
                             {"dilations", node.Ints("dilations")}};
  const ops::Ints pads = node.Ints("pads");
  const std::string_view auto_pad = AutoPad(node);
  if (auto_pad == "NOTSET") {
    attributes.Set({"pads", pads});
  } else if (auto_pad != "VALID") {
    attributes.Set({"auto_pad", auto_pad == "SAME_UPPER" ? "same_upper" : "same_lower"});
  }
  return attributes;
}

// Also settles the weight's rank, where only the attribute tells it.
Term CheckedWeight(OnnxNode& node, Term weight) {
  const Dims declared = ops::ToDims(node.Ints("kernel_shape"));
  if (declared.empty()) return weight;
  if (!weight->rank()) return weight.WithRank(std::ssize(declared) + 2, "a weight");
  const Dims& shape = weight->info.shape.value();
  const auto may_match = [](const Dim& a, const Dim& b) { return !a.Differs(b); };
  if (shape.size() > 2 &&
      !std::equal(declared.begin(), declared.end(), shape.begin() + 2, shape.end(), may_match)) {
    Fail("kernel_shape is {}, but the weight is {}", ToString(declared), ToString(shape));
  }
  return weight;
}

int64_t SpatialRank(Term weight) {
  if (weight.Rank() < 3)
    Fail("the weight needs at least 3 axes, but is {}", ToString(weight->info.shape.value()));
  return weight.Rank() - 2;
}

// The pads before each axis, and the sizes, of a transposed convolution's result.
std::pair<Term, Term> TransposedWindow(OnnxNode& node, Term sizes, Term window, int64_t rank) {
  const auto setting = [&](const char* name, int64_t count, int64_t lowest) {
    return node.List(PiecesOf(node.PerAxis(name, count, lowest)));
  };
  const Term strides = setting("strides", rank, 1);
  const Term full = (sizes - 1) * strides + (window - 1) * setting("dilations", rank, 1) + 1 +
                    setting("output_padding", rank, 0);
  const std::string_view auto_pad = AutoPad(node);
  const Term pads = setting("pads", 2 * rank, 0) * (auto_pad == "NOTSET" ? 1 : 0);
  const ops::Ints given = node.Ints("output_shape");
  if (given.empty() && !auto_pad.starts_with("SAME")) {
    return {pads.Slice(0, 0, rank), full - pads.Slice(0, 0, rank) - pads.Slice(0, rank)};
  }
  const Term wanted = given.empty() ? sizes * strides : node.List(PiecesOf(given)).Slice(0, -rank);
  const Term total = Max(full - wanted, 0);
  return {auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2, wanted.Reshape({rank})};
}

Term ConvTranspose(OnnxNode& node) {
  const Term weight = CheckedWeight(node, node.Input(1)).Widened();
  const int64_t rank = SpatialRank(weight);
  const Term x = node.Input(0).WithRank(rank + 2, "of the weight's rank").Widened();
  const Term bias = node.OptionalInput(2);
  const auto [pads, sizes] = TransposedWindow(node, x.Shape(2), weight.Shape(2), rank);
  return x
      .With("conv_transpose", {weight, bias != nullptr ? bias.Widened() : bias, sizes, pads},
            {{"groups", node.PositiveInt("group", 1)},
             {"strides", node.PerAxis("strides", rank, 1)},
             {"dilations", node.PerAxis("dilations", rank, 1)}})
      .Cast(node.Input(0).dtype());
}

// The input is sampled where each tap lands, and the rest is a matrix product.
Term DeformConv(OnnxNode& node) {
  const DataType dtype = node.Input(0).dtype();
  const Term weight = CheckedWeight(node, node.Input(1)).Widened();
  const int64_t rank = SpatialRank(weight);
  const Term x = node.Input(0).WithRank(rank + 2, "of the weight's rank").Widened();
  const int64_t groups = node.PositiveInt("group", 1);
  const int64_t offset_groups = node.PositiveInt("offset_group", 1);
  const ops::Ints strides = node.PerAxis("strides", rank, 1);
  const ops::Ints dilations = node.PerAxis("dilations", rank, 1);
  const ops::Ints pads = node.PerAxis("pads", 2 * rank, 0);
  const Term given_offsets = node.Input(2).WithRank(rank + 2, "of the weight's rank").Widened();
  const Term images = x.Size(0) * offset_groups;
  const Term taps = weight.Count(2);
  const Term sizes = given_offsets.Shape(2);
  const Term pixels = given_offsets.Count(2);
  const Term offsets = given_offsets.Reshape({images, taps, rank, pixels});

  Terms coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Term window = weight.Size(axis + 2);
    const Term slack =
        x.Size(axis + 2) + pads[axis] + pads[rank + axis] - (window - 1) * dilations[axis] - 1;
    const auto spread = [&](Term positions, Term shape, Term count) {
      return positions.AlongAxisOf(x, axis + 2).Expand({shape}).Reshape({count});
    };
    const Term of_tap = spread(Iota(window) * dilations[axis] - pads[axis], weight.Shape(2), taps);
    const Term of_pixel = spread(Iota(slack / strides[axis] + 1) * strides[axis], sizes, pixels);
    const Term regular = (of_tap.Unsqueeze({1}) + of_pixel).Cast(x.dtype());
    coordinates.push_back((regular + offsets.At(2, axis)).Unsqueeze({-1}));
  }
  const Term grid = Concat(coordinates, -1)
                        .Reshape({images, taps * pixels, node.List(Pieces(rank - 1, 1)), rank});
  const Term channels = x.Size(1) / offset_groups;
  Term samples = x.Reshape({images, channels, x.Shape(2)})
                     .With("grid_sample", {grid}, {{"units", "pixels"}})
                     .Reshape({images, channels, taps, pixels});
  if (const Term mask = node.OptionalInput(4)) {
    samples = samples * mask.Widened().Reshape({images, 1, taps, pixels});
  }
  Term y = MatMul(weight.Reshape({groups, weight.Size(0) / groups, weight.Count(1)}),
                  samples.Reshape({x.Size(0), groups, weight.Count(1), pixels}))
               .Reshape({x.Size(0), weight.Size(0), sizes});
  if (const Term bias = node.OptionalInput(3)) y = y + bias.Widened().AlongAxisOf(y, 1);
  return y.Cast(dtype);
}

Outputs CausalConvWithState(OnnxNode& node) {
  const Term x = node.Input(0).WithRank(3, "[batch, channels, length]");
  const Term weight = node.Input(1).WithRank(3, "[channels, 1, window]");
  const std::optional<int64_t> channels = weight.KnownSize(0);
  if (!channels)
    Fail(Error::Kind::kNotSupported, "the number of channels must be known before the run");
  const int64_t dilation = node.PositiveInt("dilation", 1);
  const Term length = x.Size(2);
  const Term history = (weight.Size(2) - 1) * dilation;
  const Term past_shape = node.List({x.Shape(0, 2), history});
  const Term past = OrElse(node.OptionalInput(3), x.Like(0).Expand({past_shape}));
  Terms parts = {past.WithShape({past_shape}, "past_state"), x};
  // With no token, one of zeros gives the convolution a whole window.
  const bool may_be_empty = x.KnownSize(2).value_or(0) == 0;
  if (may_be_empty) parts.push_back(x.Like(0).Expand({x.Shape(0, 2), Max(1 - length, 0)}));
  const Term all = Concat(parts, 2);
  Term y = all.Widened().With(
      "conv",
      {weight.Widened(), node.OptionalInput(2) != nullptr ? node.Input(2).Widened() : Term()},
      {{"groups", *channels}, {"dilations", ops::Ints{dilation}}});
  if (node.Choice("activation", {"none", "silu", "swish"}) != "none") y = y.Apply("silu");
  if (may_be_empty) y = y.Slice(2, 0, length).WithShape({x.Shape()}, "the output");
  return {y.Cast(x.dtype()), all.Slice(2, length, length + history)};
}

Term GroupedMatMul(OnnxNode& node) {
  Term weights = node.Input(1).WithRank(3, "a matrix for each group");
  if (node.Flag("transB")) weights = weights.Transpose({0, 2, 1});
  return node.Input(0).With("grouped_matmul", {weights, node.Input(2), node.OptionalInput(3)});
}

ops::Attributes PoolAttributes(OnnxNode& node) {
  ops::Attributes attributes = WindowAttributes(node);
  attributes.Set({"window", node.Ints("kernel_shape")});
  // With auto_pad, ONNX's sizes are the same in both modes.
  attributes.Set({"round_up", node.Flag("ceil_mode") && attributes.Find("pads") != nullptr});
  return attributes;
}

Outputs MaxPool(OnnxNode& node) {
  const Term x = node.Input(0);
  ops::Attributes attributes = PoolAttributes(node);
  const Term y = x.Apply("max_pool", attributes);
  attributes.Set({"column_major", node.Flag("storage_order")});
  return {y, node.WantsOutput(1) ? x.Apply("max_pool_indices", attributes) : Term()};
}

Term MaxUnpool(OnnxNode& node) {
  const ops::Ints window = node.Ints("kernel_shape");
  const int64_t rank = std::ssize(window);
  const Term x = node.Input(0).WithRank(rank + 2, "of the window's rank plus 2");
  const Term pads = node.List(PiecesOf(node.PerAxis("pads", 2 * rank, 0)));
  const Term sizes = (x.Shape(2) - 1) * node.List(PiecesOf(node.PerAxis("strides", rank, 1))) +
                     node.List(PiecesOf(window)) - pads.Slice(0, 0, rank) - pads.Slice(0, rank);
  const Term zeros =
      x.Like(0).Expand({OrElse(node.OptionalInput(2), node.List({x.Shape(0, 2), sizes}))});
  return zeros.Reshape({zeros.Count()})
      .With("scatter_elements", {node.Input(1).Reshape({x.Count()}), x.Reshape({x.Count()})})
      .Reshape({zeros.Shape()});
}

Term AveragePool(OnnxNode& node) {
  ops::Attributes attributes = PoolAttributes(node);
  attributes.Set({"count_padding", node.Flag("count_include_pad")});
  return node.Input(0).Apply("average_pool", attributes);
}

Lowering LpPool(bool is_global) {
  return [is_global](OnnxNode& node) {
    const Term x = node.Input(0);
    const auto p = static_cast<double>(node.PositiveInt("p", 2));
    const Term powers = Pow(x.Widened().Apply("abs"), p);
    const Term sums = is_global
                          ? powers.With("reduce_sum", {AxesFrom(x, 2)}, {{"empty_is_none", true}})
                          : powers.Apply("sum_pool", PoolAttributes(node));
    return Pow(sums, 1 / p).Cast(x.dtype());
  };
}

Lowering GlobalPool(const char* reduction) {
  return [reduction](OnnxNode& node) {
    const Term x = node.Input(0);
    return x.With(reduction, {AxesFrom(x, 2)}, {{"empty_is_none", true}});
  };
}

}  // namespace

Term Gemm(OnnxNode& node) {
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  const DataType dtype = node.Input(0).dtype();
  // In a 16-bit float, the product could overflow before it is scaled.
  const auto operand = [&](size_t input) {
    return alpha != 1 || beta != 1 ? node.Input(input).Widened() : node.Input(input);
  };
  const auto matrix = [&](size_t input) {
    if (node.Input(input)->rank().value_or(2) != 2) {
      Fail(Error::Kind::kShape, "input {} must be a matrix, but is {}", input,
           ToString(node.Input(input)->info.shape.value()));
    }
    return operand(input).WithRank(2, "a matrix");
  };
  const auto transposed_if = [&](const char* flag, Term x) {
    return node.Flag(flag) && x->rank() != 1 ? x.MoveAxis(-1, -2) : x;
  };
  const auto scaled = [](Term value, double factor) {
    return factor == 1 ? value : (value.AsReal() * factor).Cast(value.dtype());
  };
  // Since opset 29, A may have any rank.
  const Term a = transposed_if("transA", node.opset() < 29 ? matrix(0) : operand(0));
  Term result = scaled(MatMul(a, transposed_if("transB", matrix(1))), alpha);
  if (node.OptionalInput(2) == nullptr || beta == 0) return result.Cast(dtype);
  const Term c = operand(2);
  if (result->rank() && c->rank() > result->rank()) {
    Fail(Error::Kind::kShape, "input 2 is {}, which has more axes than the product, {}",
         ToString(c->info.shape.value()), ToString(result->info.shape.value()));
  }
  return (result + scaled(c, beta)).Cast(dtype);
}

Term Convolve(OnnxNode& node, Term x, Term weight, Term bias, std::string_view op, Terms further) {
  weight = CheckedWeight(node, weight);
  // With its rank known, the weight can be packed at load.
  if (!x->rank() && weight->rank()) x = x.WithRank(weight.Rank(), "of the weight's rank");
  ops::Attributes attributes = WindowAttributes(node);
  attributes.Set({"groups", node.Int("group", 1)});
  further.insert(further.begin(), {weight, bias});
  return x.With(op, further, attributes);
}

void AddLayerLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"AveragePool", AveragePool},
      {"CausalConvWithState", CausalConvWithState},
      {"ConvTranspose", ConvTranspose},
      {"DeformConv", DeformConv},
      {"Gemm", Gemm},
      {"GlobalAveragePool", GlobalPool("reduce_mean")},
      {"GlobalLpPool", LpPool(true)},
      {"GlobalMaxPool", GlobalPool("reduce_max")},
      {"GroupedMatMul", GroupedMatMul},
      {"LpPool", LpPool(false)},
      {"MaxPool", MaxPool},
      {"MaxUnpool", MaxUnpool},
  });
  lowerings["MatMul"] = [](OnnxNode& node) { return MatMul(node.Input(0), node.Input(1)); };
  lowerings["Conv"] = [](OnnxNode& node) {
    return Convolve(node, node.Input(0), node.Input(1), node.OptionalInput(2));
  };
}

}  // namespace infini::engine::onnx
