// What the definitions of gathers and scatters share.
#pragma once

#include "infini/ops/schemas/indexing.h"
#include "ops/host/elements.h"
#include "ops/host/strided_loop.h"
#include "ops/rules.h"

namespace infini::ops {

// Walks the dense side, the data and the indices together, over the leading axes.
StridedLoop BlockPositions(const IndexedBlocks& blocks, const Layout& dense,
                           StridedLoop::Walk walk);

// Where the block of one position starts. Throws Error for an index out of range.
inline int64_t BlockOffset(const IndexedBlocks& blocks, DataType index_type, const void* indices,
                           int64_t index_offset) {
  const Layout& axes = blocks.indexed_axes;
  int64_t offset = 0;
  for (size_t axis = 0; axis < axes.rank(); ++axis, index_offset += blocks.index_step) {
    const int64_t index = index_type == DataType::kInt64
                              ? static_cast<const int64_t*>(indices)[index_offset]
                              : LoadOne<int64_t>(index_type, indices, index_offset);
    offset += ResolveIndex(index, axes.shape[axis]) * axes.strides[axis];
  }
  return offset;
}

// These check input 0 and the indices, which are input 1. The output gets the type of the first.
void IndexedType(Inference& inference);
// Both give the shape of the dense side.
Dims IndexedElementsShape(const Inference& inference);
std::optional<Dims> IndexedCoordinatesShape(const Inference& inference, int64_t batch_axes);

}  // namespace infini::ops
