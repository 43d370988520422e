// What gathers read and scatters write: for each position along the leading axes of a dense side
// (a gather's output, a scatter's updates), indices select a block of the data's trailing axes.
#pragma once

#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {

struct INFINI_API IndexedBlocks {
  // Strides along the leading axes.
  Sizes data_strides;
  Sizes index_strides;
  Layout indexed_axes;     // Of the data. Each position has one index for each.
  int64_t index_step = 0;  // Between the indices of one position.
  Layout block = {};

  static IndexedBlocks Slices(const Layout& data, const Layout& indices, size_t axis);
  static IndexedBlocks Elements(const Layout& data, const Layout& indices, size_t axis);
  static IndexedBlocks Coordinates(const Layout& data, const Layout& indices, size_t batch_axes);

  // Walks the dense side, the data and the indices together, over the leading axes.
  StridedLoop Positions(const Layout& dense, StridedLoop::Walk walk) const;
  // The dense side's trailing axes.
  Layout BlockOf(const Layout& dense) const {
    return dense.Axes(data_strides.size(), dense.rank());
  }

  // Where the block of one position starts. Throws Error for an index out of range.
  int64_t BlockOffset(DataType index_type, const void* indices, int64_t index_offset) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < indexed_axes.rank(); ++axis, index_offset += index_step) {
      const int64_t index = index_type == DataType::kInt64
                                ? static_cast<const int64_t*>(indices)[index_offset]
                                : LoadOne<int64_t>(index_type, indices, index_offset);
      offset += ResolveIndex(index, indexed_axes.shape[axis]) * indexed_axes.strides[axis];
    }
    return offset;
  }
};

// These check input 0 and the indices, which are input 1. The output gets the type of the first.
void IndexedType(Inference& inference);
// Both give the shape of the dense side.
Dims IndexedElementsShape(const Inference& inference);
std::optional<Dims> IndexedCoordinatesShape(const Inference& inference, int64_t batch_axes);

}  // namespace infini::ops
