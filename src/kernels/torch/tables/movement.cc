#include "infini/ops/bad_data.h"
#include "infini/ops/registry.h"
#include "infini/ops/schemas/indexing.h"
#include "infini/ops/schemas/shape.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

Tensor OfView(const char* name, const Call& c) {
  const std::optional<ops::View> view = ops::FindOperator(name).view(c.problem());
  if (!view) return c[0].reshape(c.shape());
  return c.View(0, {c.problem().output().shape(), view->strides}, view->offset);
}
#define INFINI_VIEW(name) [](const Call& c) { return OfView(#name, c); }

int64_t AxisOfInput(const Call& c) {
  return at::maybe_wrap_dim(c.attributes().GetInt("axis"),
                            static_cast<int64_t>(c.problem().input(0).layout.rank()));
}

// As int64 from 0 up. On a GPU, ATen would answer one out of range by ending the process's use of
// it.
Tensor CheckedIndices(const Tensor& given, int64_t size) {
  const Tensor indices = given.to(at::kLong);
  const Tensor bad = indices.masked_select(at::logical_or(indices < -size, indices >= size));
  if (bad.numel() > 0) ops::RefuseIndex(bad[0].item<int64_t>(), size);
  return at::where(indices < 0, indices + size, indices);
}

Tensor Concat(const Call& c) {
  std::vector<Tensor> parts;
  parts.reserve(c.problem().inputs.size());
  for (size_t input = 0; input < c.problem().inputs.size(); ++input) {
    // The other sizes of an empty part need not fit.
    if (c[input].numel() > 0) parts.push_back(c[input]);
  }
  return at::cat(parts, AxisOfInput(c));
}

Tensor Gather(const Call& c) {
  const int64_t axis = AxisOfInput(c);
  return c[0]
      .index_select(axis, CheckedIndices(c[schema::Gather::kIndices], c[0].size(axis)).flatten())
      .reshape(c.shape());
}

// The blocks that coordinates select, as rows of a matrix.
struct Blocks {
  Blocks(const Tensor& data, const Tensor& coordinates, int64_t batch_axes) {
    const int64_t batch = c10::multiply_integers(data.sizes().slice(0, batch_axes));
    const int64_t length = coordinates.size(-1);
    const int64_t count = c10::multiply_integers(
        coordinates.sizes().slice(batch_axes, coordinates.dim() - 1 - batch_axes));
    const Tensor listed = coordinates.reshape({batch, count, length});
    rows = at::arange(batch, data.options().dtype(at::kLong)).unsqueeze(1).expand({batch, count});
    for (int64_t axis = 0; axis < length; ++axis) {
      const int64_t size = data.size(batch_axes + axis);
      rows = rows * size + CheckedIndices(listed.select(2, axis), size);
    }
    rows = rows.flatten();
    matrix = data.reshape({c10::multiply_integers(data.sizes().slice(0, batch_axes + length)),
                           c10::multiply_integers(data.sizes().slice(batch_axes + length))});
  }

  Tensor matrix;
  Tensor rows;
};

Tensor GatherNd(const Call& c) {
  const Blocks blocks(c[0], c[schema::Gather::kIndices], c.attributes().GetInt("batch_axes"));
  return blocks.matrix.index_select(0, blocks.rows).reshape(c.shape());
}

Tensor Scatter(const Call& c, const Tensor& data, int64_t axis, const Tensor& indices,
               const Tensor& updates) {
  const std::string& reduction = c.attributes().GetString("reduction");
  if (reduction == "none") return data.scatter(axis, indices, updates);
  const std::map<std::string, std::string> names = {
      {"add", "sum"}, {"mul", "prod"}, {"max", "amax"}, {"min", "amin"}};
  return data.scatter_reduce(axis, indices, updates, names.at(reduction));
}

Tensor ScatterElements(const Call& c) {
  const int64_t axis = AxisOfInput(c);
  return Scatter(c, c[0], axis, CheckedIndices(c[schema::Scatter::kIndices], c[0].size(axis)),
                 c[schema::Scatter::kUpdates]);
}

Tensor ScatterNd(const Call& c) {
  const Blocks blocks(c[0], c[schema::Scatter::kIndices], 0);
  const Tensor updates =
      c[schema::Scatter::kUpdates].reshape({blocks.rows.numel(), blocks.matrix.size(1)});
  return Scatter(c, blocks.matrix, 0, blocks.rows.unsqueeze(1).expand_as(updates), updates)
      .reshape(c.shape());
}

// Where each position of a padded axis, counted from the first kept one, finds its element.
Tensor PadSources(ops::PadGeometry::Mode mode, const Tensor& positions, int64_t size) {
  if (mode == ops::PadGeometry::Mode::kWrap) return positions.remainder(size);
  if (mode == ops::PadGeometry::Mode::kEdge || size == 1) return positions.clamp(0, size - 1);
  const Tensor phase = positions.remainder(2 * (size - 1));
  return at::minimum(phase, 2 * (size - 1) - phase);
}

Tensor Pad(const Call& c) {
  constexpr size_t kValue = schema::Pad::kValue;
  const ops::PadGeometry geometry(c.problem());
  Tensor kept = c.View(0, geometry.kept, geometry.first_kept);
  if (geometry.mode != ops::PadGeometry::Mode::kConstant) {
    for (int64_t axis = 0; axis < kept.dim(); ++axis) {
      const Tensor positions =
          at::arange(c.shape()[axis], c.options().dtype(at::kLong)) - geometry.before[axis];
      kept = kept.index_select(axis, PadSources(geometry.mode, positions, kept.size(axis)));
    }
    return kept;
  }
  Tensor result = at::zeros(c.shape(), c.options());
  if (c.has(kValue)) result.copy_(c[kValue].reshape({}));
  Tensor inside = result;
  for (int64_t axis = 0; kept.numel() > 0 && axis < kept.dim(); ++axis) {
    inside = inside.narrow(axis, geometry.before[axis], kept.size(axis));
  }
  if (kept.numel() > 0) inside.copy_(kept);
  return result;
}

Tensor Nonzero(const Call& c) {
  const Tensor found = c[0].nonzero();
  if (found.size(0) != c.shape()[1]) ops::RefuseNonzeroCount(found.size(0), c.shape()[1]);
  return found.t();
}

Tensor Range(const Call& c) {
  const auto number = [&](size_t input) { return c.problem().input(input).values[0]; };
  return at::arange(c.shape()[0], c.options().dtype(at::kLong)) * number(schema::Range::kStep) +
         number(schema::Range::kStart);
}

Tensor RequireRange(const Call& c) {
  const Tensor highest = c[schema::RequireRange::kHighest].expand(c.shape());
  const Tensor is_bad = at::logical_or(c[0].lt(0), c[0].gt(highest));
  if (is_bad.any().item<bool>()) {
    const auto first_bad = [&](const Tensor& x) {
      return x.masked_select(is_bad)[0].item<int64_t>();
    };
    ops::RefuseOutOfRange(c.attributes().GetString("name"), first_bad(c[0]), first_bad(highest));
  }
  return c[0];
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it counts the lambdas as called.
const Table kMovementRows = {
    {"expand", INFINI_VIEW(expand)},
    {"flatten", INFINI_VIEW(flatten)},
    {"frames", INFINI_VIEW(frames)},
    {"require_shape", INFINI_VIEW(require_shape)},
    {"reshape", INFINI_VIEW(reshape)},
    {"slice", INFINI_VIEW(slice)},
    {"split_part", INFINI_VIEW(split_part)},
    {"squeeze", INFINI_VIEW(squeeze)},
    {"transpose", INFINI_VIEW(transpose)},
    {"unsqueeze", INFINI_VIEW(unsqueeze)},

    {"bit_cast", [](const Call& c) { return c[0].view(c.options().dtype().toScalarType()); }},
    {"concat", Concat},
    {"copy", [](const Call& c) { return c[0]; }},
    {"count_nonzero", [](const Call& c) { return c[0].count_nonzero(); }},
    {"gather", Gather},
    {"gather_elements",
     [](const Call& c) {
       return c[0].gather(AxisOfInput(c),
                          CheckedIndices(c[schema::Gather::kIndices], c[0].size(AxisOfInput(c))));
     }},
    {"gather_nd", GatherNd},
    {"nonzero", Nonzero},
    {"pad", Pad},
    {"range", Range},
    {"require_range", RequireRange},
    {"scatter_elements", ScatterElements},
    {"scatter_nd", ScatterNd},
    {"tile",
     [](const Call& c) {
       const ops::Sizes& repeats = c.problem().input(schema::Tile::kRepeats).values;
       return c[0].repeat({repeats.data(), repeats.size()});
     }},
};

}  // namespace
}  // namespace infini::aten
