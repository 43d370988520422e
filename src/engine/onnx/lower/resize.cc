// Resize and Upsample, one axis at a time.
#include <cmath>
#include <numeric>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

constexpr DataType kDouble = DataType::kFloat64;

// Each member may be null, and has one entry per axis; the region has two.
struct ResizeRequest {
  Term scales;
  Term sizes;
  Term region;
};

// An input with no elements stands for an omitted one.
Term UnlessEmpty(Term input) {
  return input != nullptr && input.KnownSize(0) == 0 ? Term() : input;
}

ops::Ints ResizedAxes(OnnxNode& node, Term x, Term per_axis) {
  ops::Ints axes = node.Ints("axes");
  if (!axes.empty()) return axes;
  const std::optional<int64_t> length = per_axis.KnownSize(0);
  axes.resize(x->rank() || !length ? x.Rank() : std::min<int64_t>(*length, ops::kMaxRank));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// In float32, as the scale is. A whole one keeps the size's symbols.
Term ScaledSize(Term size, Term scale) {
  const double known = ScalarOf(scale).value_or(0.5);
  if (!(known > 0)) Fail("a scale must be above 0, but is {}", known);
  if (known == std::floor(known)) return size * known;
  return (size.Cast(DataType::kFloat32) * scale.Cast(DataType::kFloat32))
      .Apply("floor")
      .Cast(DataType::kInt64);
}

// One scale for all axes, so that the result fits in the sizes or covers them.
void KeepAspectRatio(ResizeRequest& request, Term old_sizes, bool fits_inside) {
  const Term old = old_sizes.Cast(kDouble);
  const Term scale = (request.sizes.Cast(kDouble) / old)
                         .Reduce(fits_inside ? "reduce_min" : "reduce_max", {}, true);
  request.scales = scale.Expand({old.Shape()});
  request.sizes = (old * scale + 0.5).Apply("floor").Cast(DataType::kInt64);
}

using AxisResizer = std::function<Term(Term x, const Terms& size_scale_region, int64_t axis)>;

Term ResizeEach(Term x, const ops::Ints& axes, const ResizeRequest& request,
                const AxisResizer& resize) {
  const int64_t count = std::ssize(axes);
  const auto entry = [&](Term list, int64_t index) {
    return list != nullptr ? list.Reshape({count}).Slice(0, index, index + 1) : list;
  };
  // The last axis is the dearest to resize, so its turn comes while the tensor is smaller.
  const auto shrinks = [&](int64_t index) {
    if (request.sizes == nullptr) return ScalarOf(entry(request.scales, index)).value_or(1) < 1;
    return ScalarOf(entry(request.sizes, index)).value_or(HUGE_VAL) <
           x.KnownSize(axes[index]).value_or(0);
  };
  const bool is_in_order = count > 1 && shrinks(count - 2);
  for (int64_t done = 0; done < count; ++done) {
    const int64_t index = is_in_order ? done : count - 1 - done;
    const Term old_size = x.Size(axes[index]);
    const Term scale = entry(request.scales, index);
    const Term size =
        request.sizes != nullptr ? entry(request.sizes, index) : ScaledSize(old_size, scale);
    const Term region = request.region != nullptr
                            ? request.region.Reshape({2, count}).At(1, index).Cast(kDouble)
                            : Term();
    const bool is_same = scale != nullptr
                             ? ScalarOf(scale) == 1
                             : size->info.values && size->info.values == old_size->info.values;
    if (is_same && region == nullptr) continue;
    x = resize(x, {size, scale != nullptr ? scale.Cast(kDouble) : scale, region}, axes[index]);
  }
  return x;
}

// Interpolation happens in floats, and an integer result is rounded.
Term ResizeIn(std::string_view mode, Term x, const std::function<Term(Term)>& resize) {
  if (mode == "nearest") return resize(x);
  const Term y = resize(x.AsReal());
  return (IsInteger(x.dtype()) ? y.Apply("round") : y).Cast(x.dtype());
}

// Before opset 11: positions scale from the corner, and the nearest one is that toward the edge
// that keeps them inside.
Term Upsample(OnnxNode& node) {
  Term scales = node.OptionalInput(1);
  if (scales == nullptr) {
    std::vector<float> numbers = node.Floats("scales");
    scales = node.graph().Constant(Array::CopyOf({numbers.data(), {numbers.size()}}));
  }
  const std::string mode(
      node.Choice("mode", {"nearest", "linear", "bilinear"}) == "nearest" ? "nearest" : "linear");
  const auto one_axis = [&](Term x, const Terms& operands, int64_t axis) {
    const auto rounded = [&](const char* rounding) {
      return [&, rounding](Graph& graph) {
        return Terms{Term(graph.Capture(x))
                         .With("resize_axis", operands,
                               {{"axis", axis},
                                {"mode", mode},
                                {"coordinates", "asymmetric"},
                                {"rounding", rounding}})};
      };
    };
    return AddIf(node.graph(), operands[1] < 1, rounded("ceil"), rounded("floor"))[0];
  };
  return ResizeIn(mode, node.Input(0), [&](Term x) {
    return ResizeEach(x, ResizedAxes(node, x, scales), {scales, nullptr, nullptr}, one_axis);
  });
}

Term Resize(OnnxNode& node) {
  if (node.opset() < 11) return Upsample(node);
  const std::string_view mode = node.String("mode", "nearest");
  const std::string_view coordinates = node.String("coordinate_transformation_mode", "half_pixel");
  ops::Attributes attributes{
      {"mode", std::string(mode)},
      {"coordinates", std::string(coordinates)},
      {"rounding", std::string(node.String("nearest_mode", "round_prefer_floor"))},
      {"cubic_coefficient", node.Float("cubic_coeff_a", -0.75F)},
      {"antialias", node.Flag("antialias")},
      {"exclude_outside", node.Flag("exclude_outside")},
      {"outside", node.Float("extrapolation_value", 0)},
  };
  ResizeRequest request{UnlessEmpty(node.OptionalInput(2)), UnlessEmpty(node.OptionalInput(3)),
                        coordinates == "tf_crop_and_resize" ? node.Input(1) : Term()};
  // Scales of unknown length beside sizes can only be empty.
  if (request.sizes != nullptr && request.scales != nullptr && !request.scales.KnownSize(0))
    request.scales = nullptr;
  if ((request.scales == nullptr) == (request.sizes == nullptr))
    Fail("it needs either scales or sizes");

  Term input = node.Input(0);
  const ops::Ints axes = ResizedAxes(node, input, OrElse(request.sizes, request.scales));
  if (!node.Has("axes")) input = input.WithRank(std::ssize(axes), "of one axis per scale or size");
  const std::string_view policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (request.sizes != nullptr && policy != "stretch") {
    KeepAspectRatio(request, input.Shape().Gather(0, node.List(PiecesOf(axes))),
                    policy == "not_larger");
  }
  const auto one_axis = [&](Term x, const Terms& operands, int64_t axis) {
    attributes.Set({"axis", axis});
    return x.With("resize_axis", operands, attributes);
  };
  return ResizeIn(mode, input, [&](Term x) { return ResizeEach(x, axes, request, one_axis); });
}

}  // namespace

void AddResizeLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Resize", Resize},
      {"Upsample", Upsample},
  });
}

}  // namespace infini::engine::onnx
