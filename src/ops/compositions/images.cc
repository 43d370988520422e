// Pooling, resampling and patches of [batch, channels, ...].
#include "base/arithmetic.h"
#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Ints AsInts(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

// The same padding before and after each axis.
Ints OnBothSides(const Sizes& pads) {
  Ints both = AsInts(pads);
  both.insert(both.end(), pads.begin(), pads.end());
  return both;
}

void SymmetricConv(Composer& call) {
  call.Write("out", call.Input("input").With("conv", {call.Input("weight"), call.Input("bias")},
                                             {{"pads", OnBothSides(call.List("pads"))},
                                              {"strides", AsInts(call.List("strides"))},
                                              {"dilations", AsInts(call.List("dilations"))}}));
}

void AveragePool(Composer& call) {
  const Sizes window = call.List("kernel");
  const Sizes strides = call.List("stride");
  const bool has_strides = !strides.empty() && strides != Sizes{0};
  call.Write("out", call.Input("input").Apply("average_pool",
                                              {{"window", AsInts(window)},
                                               {"strides", AsInts(has_strides ? strides : window)},
                                               {"pads", OnBothSides(call.List("padding"))},
                                               {"count_padding", true}}));
}

// Window i covers the elements from floor(i * length / size) up to ceil((i + 1) * length / size).
Expression PoolAxisTo(const Expression& x, int64_t axis, int64_t size, bool is_average) {
  const int64_t length = SizeAt(x, axis);
  if (size < 1 || length < 1) {
    Fail(Error::Kind::kShape, "{} elements cannot be pooled to {}", length, size);
  }
  const auto number = [&](int64_t value) { return x.Integers({value}); };
  const Expression edges = (Counting(x, size) * number(length)).Unsqueeze(1);
  const Expression begins = edges / number(size);
  const Expression ends = (edges + number(length + size - 1)) / number(size);
  const Expression taps = begins + Counting(x, CeilDivide(length, size) + 1);
  const Expression windows = Gathered(Swapped(x, axis, -1), Min(taps, ends - number(1)), -1);
  const Expression pooled =
      is_average ? Where(taps < ends, windows, x.Like(0)).Reduce("reduce_sum", {-1}) /
                       (ends - begins).Cast(x.dtype())
                 : windows.Reduce("reduce_max", {-1});
  return Swapped(Picked(pooled, -1, 0), axis, -1);
}

// The size of an axis of the output, counted from the end.
int64_t OutputSize(const Composer& call, int64_t axis) {
  const Sizes& shape = call.Output("out").shape();
  return shape[WithKind(Error::Kind::kShape, [&] { return ResolveAxis(axis, shape.size()); })];
}

void AdaptivePool(Composer& call, bool is_average) {
  Expression x = call.Real("input");
  const Sizes sizes = call.Has("size") ? call.List("size") : Sizes{OutputSize(call, -1)};
  for (int64_t index = 0; index < std::ssize(sizes); ++index) {
    x = PoolAxisTo(x, index - std::ssize(sizes), sizes[index], is_average);
  }
  call.WriteReal("out", x);
}

// To the size of the output, along the axes after the channels.
void Interpolate(Composer& call, std::string_view mode) {
  const bool is_nearest = mode == "nearest";
  const bool aligns = !is_nearest && call.Flag("align_corners");
  const char* coordinates = aligns ? "align_corners" : "half_pixel";
  Expression x = is_nearest ? call.Input("input") : call.Real("input");
  for (int64_t axis = 2 - std::ssize(ShapeOf(x)); axis < 0; ++axis) {
    const int64_t size = OutputSize(call, axis);
    x = mode == "area" ? PoolAxisTo(x, axis, size, true)
                       : x.With("resize_axis", {x.Integers({size})},
                                {{"axis", axis},
                                 {"mode", std::string(mode)},
                                 {"coordinates", is_nearest ? "asymmetric" : coordinates},
                                 {"rounding", "floor"}});
  }
  is_nearest ? call.Write("out", x) : call.WriteReal("out", x);
}

void InterpolateByMode(Composer& call) {
  constexpr std::array kFilters = {"nearest", "linear", "linear", "linear", "cubic", "area"};
  Interpolate(
      call, kFilters.at(Choose(call, "mode",
                               {"nearest", "linear", "bilinear", "trilinear", "bicubic", "area"})));
}

void PixelShuffle(Composer& call) {
  const Expression x = OfRank(call.Input("input"), "input", 4, "[batch, channels, height, width]");
  const int64_t factor = call.IntAtLeast("factor", 1);
  const Sizes shape = ShapeOf(x);
  const int64_t channels = shape[1] / factor / factor;
  if (channels * factor * factor != shape[1]) {
    Fail(Error::Kind::kShape,
         "input has {} channels, which the square of the factor {} must divide", shape[1], factor);
  }
  const Expression cells = Reshaped(x, {shape[0], channels, factor, factor, shape[2], shape[3]});
  call.Write("out", Reshaped(Permuted(cells, {0, 1, 4, 2, 5, 3}),
                             {shape[0], channels, shape[2] * factor, shape[3] * factor}));
}

// Gives [batch, channels * taps, windows].
void Unfold(Composer& call) {
  Expression x = call.Input("input");
  const Sizes shape = ShapeOf(x);
  const int64_t axes = std::ssize(shape) - 2;
  const auto per_axis = [&](const char* name, int64_t lowest) {
    Sizes list = call.List(name);
    if (axes < 1 || std::ssize(list) != axes || std::ranges::min(list) < lowest) {
      Fail(Error::Kind::kArgument, "{} is {}, but needs a size from {} up for each spatial axis",
           name, ListText(list), lowest);
    }
    return list;
  };
  const Sizes kernel = per_axis("kernel", 1);
  const Sizes strides = per_axis("strides", 1);
  const Sizes pads = per_axis("pads", 0);
  const Sizes dilations = per_axis("dilations", 1);
  Ints order = {0, 1};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t span = (kernel[axis] - 1) * dilations[axis] + 1;
    x = x.With("pad", {x.Integers({pads[axis], pads[axis]}), x.Like(0), x.Integers({axis + 2})});
    x = x.With("frames", {x.Integers({span}), x.Integers({strides[axis]})}, {{"axis", axis + 2}});
    x = Sliced(x, -1, 0, span, dilations[axis]);
    order.insert(order.begin() + 2 + axis, 2 + axes + axis);
    order.push_back(2 + axis);
  }
  const Expression patches = Permuted(x, order);
  const int64_t rows = shape[1] * Layout::Dense(kernel).count();
  const int64_t windows = Layout::Dense(ShapeOf(x)).Axes(2, 2 + axes).count();
  call.Write("out", Reshaped(patches, {shape[0], rows, windows}));
}

void AffineGrid(Composer& call) {
  const Expression theta = Shaped(call.Real("theta"), "theta", {-1, 2, 3}, "[batch, 2, 3]");
  const auto coordinates = [&](int64_t axis) {
    const auto size = static_cast<double>(OutputSize(call, axis));
    const double span = call.Flag("align_corners") ? std::max(size - 1, 1.0) : size;
    const Expression index = Counting(theta, OutputSize(call, axis)).Cast(theta.dtype());
    return (index * 2 + (1 - size)) / theta.Like(span);
  };
  const auto column = [&](int64_t index) {
    return Reshaped(Picked(theta, 2, index), {SizeAt(theta, 0), 1, 1, 2});
  };
  call.WriteReal("out", column(0) * coordinates(-2).Unsqueeze(1) +
                            column(1) * coordinates(-3).Unsqueeze(1).Unsqueeze(1) + column(2));
}

}  // namespace

void DeclareImages(Functions& functions) {
  Declare(functions, "symmetric_conv",
          "input, weight, bias?, ints pads?, ints strides?, ints dilations?, out out",
          SymmetricConv);
  Declare(functions, "avg_pool", "input, ints kernel, ints stride?, ints padding?, out out",
          AveragePool);
  Declare(functions, "adaptive_avg_pool", "input, ints size?, out out",
          [](Composer& call) { AdaptivePool(call, true); });
  Declare(functions, "adaptive_max_pool", "input, ints size?, out out",
          [](Composer& call) { AdaptivePool(call, false); });
  Declare(functions, "upsample_nearest", "input, out out",
          [](Composer& call) { Interpolate(call, "nearest"); });
  Declare(functions, "upsample_bilinear", "input, bool align_corners, out out",
          [](Composer& call) { Interpolate(call, "linear"); });
  Declare(functions, "interpolate", "input, str mode, bool align_corners, out out",
          InterpolateByMode);
  Declare(functions, "pixel_shuffle", "input, int factor, out out", PixelShuffle);
  Declare(functions, "unfold",
          "input, ints kernel, ints strides, ints pads, ints dilations, out out", Unfold);
  Declare(functions, "affine_grid", "theta, bool align_corners, out out", AffineGrid);
}

}  // namespace infini::ops::compositions
