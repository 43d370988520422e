#include "infini/rt/tensor_view.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace infini::rt {
namespace {

TensorView::Strides RowMajorStrides(const TensorView::Shape& shape) {
  TensorView::Strides strides(shape.size(), 1);
  TensorView::Size stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<TensorView::Stride>(stride);
    stride *= std::max<TensorView::Size>(shape[axis], 1);
  }
  return strides;
}

}  // namespace

TensorView::TensorView(void* data, const Shape& shape, DataType dtype, Device device)
    : TensorView(data, shape, dtype, device, RowMajorStrides(shape)) {}

TensorView::TensorView(void* data, const Shape& shape, Device device)
    : TensorView(data, shape, DataType::kFloat32, device) {}

TensorView::TensorView(void* data, Shape shape, DataType dtype, Device device, Strides strides)
    : data_(data),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      dtype_(dtype),
      device_(device) {
  if (shape_.size() != strides_.size()) {
    Fail("a tensor of shape {} needs {} strides, but got {}", ListText(shape_), shape_.size(),
         ListText(strides_));
  }
}

TensorView::Size TensorView::numel() const {
  Size count = 1;
  for (const Size size : shape_) {
    count *= size;
  }
  return count;
}

bool TensorView::IsContiguous() const {
  if (numel() == 0) return true;
  const Strides dense = RowMajorStrides(shape_);
  for (size_t axis = 0; axis < ndim(); ++axis) {
    if (shape_[axis] != 1 && strides_[axis] != dense[axis]) return false;
  }
  return true;
}

std::string TensorView::ToString() const {
  return Format("{}{} with strides {} on {}", NameOf(dtype_), ListText(shape_), ListText(strides_),
                device_.ToString());
}

TensorView::Size TensorView::ResolveAxis(Index axis) const {
  const auto rank = static_cast<Index>(ndim());
  if (axis < -rank || axis >= rank) Fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<Size>(axis < 0 ? axis + rank : axis);
}

}  // namespace infini::rt
