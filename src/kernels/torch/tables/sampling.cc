// What reads or writes an image at computed positions.
#include <limits>

#include "infini/ops/schemas/vision.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

// One axis at a time. What lands outside goes to an extra position, which is cut off.
Tensor OverlapAdd(const Call& c) {
  const ops::Ints& strides = c.attributes().GetInts("strides");
  const ops::Ints& dilations = c.attributes().GetInts("dilations");
  const at::TensorOptions longs = c.options().dtype(at::kLong);
  const int64_t next_taps = 1 + std::ssize(strides);
  Tensor x = c[0];
  for (int64_t index = 0; index < std::ssize(strides); ++index) {
    const int64_t axis = 1 + index;
    const int64_t size = c.shape()[axis];
    const Tensor starts = at::arange(x.size(axis), longs).unsqueeze(1) * strides[index];
    const Tensor taps = at::arange(x.size(next_taps), longs) * dilations[index];
    const Tensor places =
        (starts + taps).flatten() - c.problem().input(schema::OverlapAdd::kPads).values[index];
    x = x.movedim(next_taps, axis + 1).flatten(axis, axis + 1);
    std::vector<int64_t> shape = x.sizes().vec();
    shape[axis] = size + 1;
    x = at::zeros(shape, c.options())
            .index_add(axis, places.clamp_max(size).masked_fill(places.lt(0), size), x)
            .narrow(axis, 0, size);
  }
  return x;
}

// The taps of a resize, as [tap, position] on the host. Missing ones have no weight.
struct TapLists {
  TapLists(const Call& c, int64_t axis) {
    const ops::AxisSampler sampler(c.problem(), axis, 1);
    const Tensor scale =
        c.has(schema::ResizeAxis::kScale) ? c[schema::ResizeAxis::kScale].cpu() : Tensor();
    const Tensor region =
        c.has(schema::ResizeAxis::kRegion) ? c[schema::ResizeAxis::kRegion].cpu() : Tensor();
    std::vector<int64_t> memory(sampler.table_bytes() / sizeof(int64_t));
    const ops::ResizeTaps table =
        sampler.Fill(memory.data(), scale.defined() ? scale.const_data_ptr<double>() : nullptr,
                     region.defined() ? region.const_data_ptr<double>() : nullptr,
                     region.defined() ? region.stride(0) : 0);
    sources = at::zeros({table.pitch, c.shape()[axis]}, at::kLong);
    weights = at::zeros_like(sources, at::kDouble);
    for (int64_t position = 0; position < c.shape()[axis]; ++position) {
      int64_t cell = position;
      for (const ops::ResizeTap& tap : table.at(position)) {
        sources.data_ptr<int64_t>()[cell] = tap.offset;
        weights.data_ptr<double>()[cell] = tap.weight;
        cell += c.shape()[axis];
      }
    }
  }

  Tensor sources;
  Tensor weights;
};

// ATen's interpolate lacks most of the coordinate modes, so this applies our own taps.
Tensor ResizeAxis(const Call& c) {
  const ops::ResizeSettings settings(c.attributes());
  const bool is_nearest = settings.filter == ops::ResizeSettings::Filter::kNearest;
  const Tensor x = c[schema::ResizeAxis::kInput];
  const int64_t axis = at::maybe_wrap_dim(c.attributes().GetInt("axis"), x.dim());
  const TapLists taps(c, axis);
  std::vector<int64_t> along_axis(x.dim(), 1);
  along_axis[axis] = -1;
  const auto placed = [&](const Tensor& list) { return list.to(x.device()).view(along_axis); };
  const auto samples = [&](int64_t tap) {
    return x.index_select(axis, taps.sources[tap].to(x.device()));
  };

  Tensor result = is_nearest ? samples(0) : at::zeros(c.shape(), c.options());
  for (int64_t tap = 0; !is_nearest && tap < taps.weights.size(0); ++tap) {
    // Zero times an infinite neighbour would be NaN.
    const Tensor weight = placed(taps.weights[tap].to(x.scalar_type()));
    result += (samples(tap) * weight).masked_fill(weight.eq(0), 0);
  }
  if (settings.mapping != ops::ResizeSettings::Mapping::kCrop) return result;
  return result.masked_fill(placed(taps.weights[0].eq(0)), c.attributes().GetFloat("outside"));
}

Tensor GridSample(const Call& c) {
  const std::map<std::string, int64_t> numbers = {{"linear", 0}, {"nearest", 1}, {"cubic", 2},
                                                  {"zeros", 0},  {"border", 1},  {"reflection", 2}};
  const auto number = [&](const char* name) { return numbers.at(c.attributes().GetString(name)); };
  const Tensor result =
      at::grid_sampler(c[0], c[schema::GridSample::kGrid], number("mode"), number("padding"),
                       c.attributes().GetString("units") == "centres");
  return result.masked_fill(c[schema::GridSample::kGrid].isnan().any(-1).unsqueeze(1),
                            std::numeric_limits<double>::quiet_NaN());
}

const char* LacksGridMode(const ops::Signature& signature) {
  if (signature.attributes.GetString("units") == "pixels") return "needs a grid from -1 to 1";
  const std::optional<ops::Dims>& shape = signature.outputs[0].shape;
  const size_t highest_rank = signature.attributes.GetString("mode") == "cubic" ? 4 : 5;
  const bool has_rank = shape && shape->size() >= 4 && shape->size() <= highest_rank;
  return has_rank ? nullptr : "needs two spatial axes, or three unless it is cubic";
}

const Table kSamplingRows = {
    {"grid_sample", GridSample, LacksGridMode},
    {"overlap_add", OverlapAdd},
    {"resize_axis", ResizeAxis},
};

}  // namespace
}  // namespace infini::aten
