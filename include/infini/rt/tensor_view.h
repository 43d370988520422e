#pragma once

#include <cstddef>
#include <string>

#include "infini/export.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/small_vector.h"

namespace infini::rt {

// A tensor that does not own its data. Strides count elements and may be zero or negative.
// Omitted arguments mean float32, the CPU and dense row-major order.
class INFINI_API TensorView {
 public:
  using Size = std::size_t;
  using Stride = std::ptrdiff_t;
  using Index = std::ptrdiff_t;
  using Shape = SmallVector<Size>;
  using Strides = SmallVector<Stride>;

  TensorView(void* data, const Shape& shape, DataType dtype = DataType::kFloat32,
             Device device = {});
  TensorView(void* data, const Shape& shape, Device device);
  TensorView(void* data, Shape shape, DataType dtype, Device device, Strides strides);

  void*& data() { return data_; }
  const void* data() const { return data_; }
  DataType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }

  // A negative axis counts from the end.
  Size size(Index axis) const { return shape_[ResolveAxis(axis)]; }
  Stride stride(Index axis) const { return strides_[ResolveAxis(axis)]; }
  Size ndim() const { return shape_.size(); }
  Size numel() const;
  Size element_size() const { return SizeOf(dtype_); }

  bool IsContiguous() const;
  std::string ToString() const;

 private:
  Size ResolveAxis(Index axis) const;

  void* data_;
  Shape shape_;
  Strides strides_;
  DataType dtype_;
  Device device_;
};

}  // namespace infini::rt
