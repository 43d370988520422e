// Matrix products, attention, and what slides a window.
#include <limits>

#include "infini/ops/schemas/attention.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/matmul.h"
#include "kernels/torch/aten/activation.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

constexpr double kLowestScore = -std::numeric_limits<double>::infinity();

// Few devices multiply integers.
const char* NeedsFloats(const ops::Signature& signature) {
  return IsFloat(signature.outputs[0].dtype) ? nullptr : "needs a floating-point type";
}

Tensor MatMul(const Call& c) {
  using enum schema::MatMul::Input;
  const double alpha = c.attributes().GetFloat("alpha");
  // A half type may overflow before alpha brings the product back in range.
  Tensor result = alpha == 1 ? at::matmul(c[kA], c[kB]) : at::matmul(c.Wide(kA), c.Wide(kB));
  if (c.has(kBias) || c.has(kResidual)) {
    result = result.to(at::promote_types(result.scalar_type(), at::kFloat));
  }
  if (alpha != 1) result.mul_(alpha);
  if (c.has(kBias)) result.add_(c[kBias]);
  if (c.has(kResidual)) result = at::add(result, c[kResidual], c.attributes().GetFloat("beta"));
  return Activated(c, result);
}

Tensor Scores(const Tensor& query, const Tensor& key, const ops::AttentionHeads& heads) {
  return at::matmul(query * heads.QueryFactor(), key) * (heads.scale / heads.QueryFactor());
}

Tensor Weights(const Call& c, Tensor scores, const ops::AttentionHeads& heads) {
  Tensor is_hidden = at::zeros({heads.queries, heads.keys}, c.options().dtype(at::kBool));
  if (heads.is_causal) is_hidden = is_hidden.logical_not().triu(heads.VisibleKeys(0));
  Tensor is_masked = is_hidden;
  if (c.has(schema::Attention::kMask)) {
    const Tensor mask = c[schema::Attention::kMask];
    scores = mask.is_floating_point() ? scores + mask : at::where(mask, scores, kLowestScore);
    is_masked = is_hidden | (mask.is_floating_point() ? mask.isneginf() : mask.logical_not());
  }
  if (heads.is_causal) scores = scores.masked_fill(is_hidden, kLowestScore);
  Tensor weights = scores.softmax(-1);
  if (heads.zeroes_masked_rows) weights = weights.masked_fill(is_masked.all(-1, true), 0);
  return heads.drops_nan_weights ? weights.masked_fill(weights.isnan(), 0) : weights;
}

// ATen's fused form is not used, since its causal diagonal starts at the first key.
Tensor Attention(const Call& c) {
  const ops::AttentionHeads heads(c.problem());
  const auto per_query_head = [&](size_t input) {
    const Tensor x = c.Wide(input);
    return x.dim() > 2 && x.size(-3) > 1 && heads.group > 1 ? x.repeat_interleave(heads.group, -3)
                                                            : x;
  };
  const Tensor scores = Scores(c.Wide(schema::Attention::kQuery),
                               per_query_head(schema::Attention::kKey).mT(), heads);
  return at::matmul(Weights(c, scores, heads), per_query_head(schema::Attention::kValue));
}

const char* HasKeyRanges(const ops::Signature& signature) {
  const bool has_ranges = signature.inputs[schema::Attention::kFirstKeys] ||
                          signature.inputs[schema::Attention::kEndKeys];
  return has_ranges ? "takes no ranges of keys" : nullptr;
}

struct WindowLists {
  WindowLists(const Call& c, const ops::Sizes& kernel) : window(c.problem(), kernel) {
    for (const ops::WindowAxis& axis : window.axes()) {
      sizes.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      padding.push_back(axis.pad_begin);
      is_padded_evenly = is_padded_evenly && axis.pad_begin == axis.pad_end;
    }
  }

  // Pads or crops to just what the windows reach. `x` may come `with_padding` already.
  Tensor Padded(const Tensor& x, double fill, bool with_padding = false) const {
    std::vector<int64_t> pads;
    for (const ops::WindowAxis& axis : window.axes()) {
      const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
      const int64_t before = with_padding ? 0 : axis.pad_begin;
      const int64_t size = axis.input + (with_padding ? axis.pad_begin + axis.pad_end : 0);
      pads.insert(pads.begin(), {before, reach - before - size});
    }
    return at::constant_pad_nd(x, pads, fill);
  }

  ops::Window window;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> padding;
  bool is_padded_evenly = true;
};

const char* NeedsImages(const ops::Signature& signature) {
  const std::optional<ops::Dims>& shape = signature.outputs[0].shape;
  if (!shape || shape->size() > 5) return "needs at most three spatial axes";
  return NeedsFloats(signature);
}

Tensor Conv(const Call& c) {
  const WindowLists lists(c,
                          ops::SpatialAxes(c.problem().input(schema::Conv::kWeight).layout).shape);
  const std::vector<int64_t> zeros(lists.sizes.size());
  Tensor result = at::zeros({}, c.options());
  if (c.problem().input(0).layout.count() > 0) {
    // Unlike at::convolution, this form does not take TF32 from a global setting that allows it.
    result = at::_convolution(lists.is_padded_evenly ? c[0] : lists.Padded(c[0], 0),
                              c[schema::Conv::kWeight], {}, lists.strides,
                              lists.is_padded_evenly ? lists.padding : zeros, lists.dilations,
                              /*transposed=*/false, zeros, c.attributes().GetInt("groups"),
                              /*benchmark=*/false, /*deterministic=*/false,
                              /*cudnn_enabled=*/true, c.problem().allows_tf32);
  }
  std::vector<int64_t> along_channels(zeros.size() + 1, 1);
  along_channels[0] = -1;
  if (c.has(schema::Conv::kBias))
    result = result + c.Wide(schema::Conv::kBias).reshape(along_channels);
  if (c.has(schema::Conv::kResidual)) result = result + c.Wide(schema::Conv::kResidual);
  return Activated(c, result);
}

// Reduces each window of a tensor that has its padding, one axis at a time.
Tensor Pooled(Tensor x, const WindowLists& lists, bool is_max) {
  for (size_t index = 0; index < lists.sizes.size(); ++index) {
    const int64_t extent = (lists.sizes[index] - 1) * lists.dilations[index] + 1;
    const Tensor taps = x.unfold(static_cast<int64_t>(index) + 2, extent, lists.strides[index])
                            .slice(-1, 0, extent, lists.dilations[index]);
    x = is_max ? taps.amax(-1) : taps.sum(-1);
  }
  return x;
}

Tensor MaxPool(const Call& c) {
  const WindowLists lists(c, c.attributes().GetInts("window"));
  return Pooled(lists.Padded(c[0], kLowestScore), lists, true);
}

Tensor SumPool(const Call& c) {
  const WindowLists lists(c, c.attributes().GetInts("window"));
  return Pooled(lists.Padded(c.Wide(0), 0), lists, false);
}

Tensor AveragePool(const Call& c) {
  const WindowLists lists(c, c.attributes().GetInts("window"));
  const bool counts_padding = c.attributes().GetBool("count_padding");
  std::vector<int64_t> counted = {1, 1};
  for (const ops::WindowAxis& axis : lists.window.axes()) {
    counted.push_back(axis.input + (counts_padding ? axis.pad_begin + axis.pad_end : 0));
  }
  const Tensor sums = SumPool(c);
  return sums /
         Pooled(lists.Padded(at::ones(counted, sums.options()), 0, counts_padding), lists, false);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it counts the lambdas as called.
const Table kProductRows = {
    {"attention", Attention, HasKeyRanges},
    {"average_pool", AveragePool},
    {"conv", Conv, NeedsImages},
    {"determinant", [](const Call& c) { return at::linalg_det(c.Wide(0)); }},
    {"matmul", MatMul, NeedsFloats},
    {"max_pool", MaxPool, NeedsFloats},
    {"sum_pool", SumPool},
};

}  // namespace
}  // namespace infini::aten
