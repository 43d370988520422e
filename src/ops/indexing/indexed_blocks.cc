#include "ops/indexing/indexed_blocks.h"

namespace infini::ops {

IndexedBlocks IndexedBlocks::Slices(const Layout& data, const Layout& indices, size_t axis) {
  IndexedBlocks blocks{.data_strides = data.Axes(0, axis).strides,
                       .index_strides = Sizes(axis, 0),
                       .indexed_axes = data.Axes(axis, axis + 1),
                       .block = data.Axes(axis + 1, data.rank())};
  for (const int64_t stride : indices.strides) {
    blocks.data_strides.push_back(0);
    blocks.index_strides.push_back(stride);
  }
  return blocks;
}

IndexedBlocks IndexedBlocks::Elements(const Layout& data, const Layout& indices, size_t axis) {
  IndexedBlocks blocks{data.strides, indices.strides, data.Axes(axis, axis + 1)};
  blocks.data_strides[axis] = 0;
  return blocks;
}

IndexedBlocks IndexedBlocks::Coordinates(const Layout& data, const Layout& indices,
                                         size_t batch_axes) {
  const size_t block_axis = batch_axes + indices.shape.back();
  IndexedBlocks blocks{.data_strides = data.Axes(0, batch_axes).strides,
                       .index_strides = indices.Axes(0, indices.rank() - 1).strides,
                       .indexed_axes = data.Axes(batch_axes, block_axis),
                       .index_step = indices.strides.back(),
                       .block = data.Axes(block_axis, data.rank())};
  while (blocks.data_strides.size() < blocks.index_strides.size()) {
    blocks.data_strides.push_back(0);
  }
  return blocks;
}

StridedLoop BlockPositions(const IndexedBlocks& blocks, const Layout& dense,
                           StridedLoop::Walk walk) {
  const Layout leading = dense.Axes(0, blocks.data_strides.size());
  return StridedLoop(
      {leading, {leading.shape, blocks.data_strides}, {leading.shape, blocks.index_strides}}, walk);
}

void IndexedType(Inference& inference) {
  const DataType index_type = inference.dtype(schema::Gather::kIndices);
  if (!IsSignedInteger(index_type)) {
    Fail("indices must be signed integers, but are {}", NameOf(index_type));
  }
  inference.output().dtype = inference.dtype(0);
}

Dims IndexedElementsShape(const Inference& inference) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(schema::Gather::kIndices);
  const size_t indexed = ResolveAxis(inference.attributes.GetInt("axis"), input.size());
  bool fits = input.size() == indices.size();
  for (size_t axis = 0; fits && axis < input.size(); ++axis) {
    fits = axis == indexed || !IsKnownToExceed(indices[axis], input[axis]);
  }
  if (!fits) {
    Fail(
        "input is {} and indices is {}; indices needs the same rank, and may be larger only on "
        "axis {}",
        ToString(input), ToString(indices), indexed);
  }
  return indices;
}

std::optional<Dims> IndexedCoordinatesShape(const Inference& inference, int64_t batch_axes) {
  const Dims& input = inference.shape(0);
  const Dims& indices = inference.shape(schema::Gather::kIndices);
  const auto refuse = [&](const char* reason) {
    Fail("input is {} and indices is {}, with {} batch axes; {}", ToString(input),
         ToString(indices), batch_axes, reason);
  };
  if (batch_axes < 0 || batch_axes >= std::min(std::ssize(input), std::ssize(indices))) {
    refuse("both ranks must be higher than that");
  }
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    if (input[axis].Differs(indices[axis])) refuse("the batch sizes differ");
  }
  if (!indices.back().is_number()) return std::nullopt;
  const int64_t depth = indices.back().number();
  if (depth > std::ssize(input) - batch_axes) refuse("an index has too many entries");
  Dims shape(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), input.begin() + batch_axes + depth, input.end());
  return shape;
}

}  // namespace infini::ops
