#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include "infini/error.h"
#include "infini/export.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/small_vector.h"

namespace infini::rt {

// True for a class with data(), shape(), dtype(), device() and strides().
template <typename T, typename = void>
inline constexpr bool kIsTensorLike = false;

template <typename T>
inline constexpr bool kIsTensorLike<
    T, std::void_t<
           decltype(std::declval<const T&>().data()), decltype(std::declval<const T&>().shape()),
           decltype(std::declval<const T&>().dtype()), decltype(std::declval<const T&>().device()),
           decltype(std::declval<const T&>().strides())>> = true;

// A tensor that does not own its data. Strides count elements and may be zero or negative.
// Omitted arguments mean float32, the CPU and dense row-major order.
class INFINI_API TensorView {
 public:
  using Size = std::size_t;
  using Stride = std::ptrdiff_t;
  using Index = std::ptrdiff_t;
  using Shape = SmallVector<Size>;
  using Strides = SmallVector<Stride>;
  using ShapeView = ListView<Size>;
  using StridesView = ListView<Stride>;

  TensorView(void* data, const Shape& shape, DataType dtype = DataType::kFloat32,
             Device device = {})
      : data_(data),
        shape_(shape),
        strides_(RowMajorStrides(shape)),
        dtype_(dtype),
        device_(device) {}

  TensorView(void* data, const Shape& shape, Device device)
      : TensorView(data, shape, DataType::kFloat32, device) {}

  template <typename ShapeRange = Shape, typename StrideRange = Strides>
  TensorView(void* data, const ShapeRange& shape, DataType dtype, Device device,
             const StrideRange& strides)
      : data_(data), shape_(shape), strides_(strides), dtype_(dtype), device_(device) {
    CheckRank();
  }

  // A view of a caller's own tensor, which must outlive it.
  template <typename Other, typename = std::enable_if_t<kIsTensorLike<Other>>>
  TensorView(const Other& other)
      : data_(const_cast<void*>(static_cast<const void*>(other.data()))),
        shape_(other.shape()),
        strides_(other.strides()),
        dtype_(other.dtype()),
        device_(other.device()) {
    CheckRank();
  }

  void*& data() { return data_; }
  const void* data() const { return data_; }
  DataType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const& { return shape_; }
  const Strides& strides() const& { return strides_; }
  Shape shape() const&& { return shape_; }
  Strides strides() const&& { return strides_; }

  // A negative axis counts from the end.
  Size size(Index axis) const { return shape_[Resolve("axis", axis, ndim())]; }
  Stride stride(Index axis) const { return strides_[Resolve("axis", axis, ndim())]; }
  Size ndim() const { return shape_.size(); }
  Size element_size() const { return SizeOf(dtype_); }

  Size numel() const {
    Size count = 1;
    for (const Size size : shape_) {
      count *= size;
    }
    return count;
  }

  // The tensor at one index of axis 0, without that axis.
  TensorView operator[](Index index) const {
    const auto offset = static_cast<Stride>(Resolve("index", index, size(0))) * stride(0);
    return {static_cast<char*>(data_) + offset * static_cast<Stride>(element_size()),
            Shape(shape_.begin() + 1, shape_.end()), dtype_, device_,
            Strides(strides_.begin() + 1, strides_.end())};
  }

  // With the last two axes swapped.
  TensorView T() const {
    TensorView result = *this;
    const Size rows = Resolve("axis", -2, ndim());
    std::swap(result.shape_[rows], result.shape_.back());
    std::swap(result.strides_[rows], result.strides_.back());
    return result;
  }

  bool IsContiguous() const {
    const Strides dense = RowMajorStrides(shape_);
    for (Size axis = 0; axis < ndim(); ++axis) {
      if (shape_[axis] != 1 && strides_[axis] != dense[axis]) return numel() == 0;
    }
    return true;
  }

  bool HasBroadcastDim() const {
    for (Size axis = 0; axis < ndim(); ++axis) {
      if (shape_[axis] != 1 && strides_[axis] == 0) return true;
    }
    return false;
  }

  std::string ToString() const;

 private:
  static Strides RowMajorStrides(const Shape& shape) {
    Strides strides(shape.size(), 1);
    Size stride = 1;
    for (Size axis = shape.size(); axis-- > 0;) {
      strides[axis] = static_cast<Stride>(stride);
      stride *= shape[axis] > 0 ? shape[axis] : 1;
    }
    return strides;
  }

  static Size Resolve(const char* what, Index index, Size count) {
    const auto limit = static_cast<Index>(count);
    if (index < -limit || index >= limit) RefuseIndex(what, index, count);
    return static_cast<Size>(index < 0 ? index + limit : index);
  }

  void CheckRank() const {
    if (shape_.size() != strides_.size()) RefuseStrides(shape_.size(), strides_.size());
  }

  // These stay in the header, so that a caller of libinfiniops need not also link this library.
  [[noreturn]] static void RefuseIndex(const char* what, Index index, Size count) {
    throw Error(std::string(what) + " " + std::to_string(index) + " is out of range; there are " +
                    std::to_string(count),
                Error::Kind::kArgument);
  }

  [[noreturn]] static void RefuseStrides(Size rank, Size given) {
    throw Error("a tensor of rank " + std::to_string(rank) + " needs " + std::to_string(rank) +
                    " strides, but got " + std::to_string(given),
                Error::Kind::kStrides);
  }

  void* data_;
  Shape shape_;
  Strides strides_;
  DataType dtype_;
  Device device_;
};

}  // namespace infini::rt

// These two look at everything but the pointer.
template <>
struct std::hash<infini::rt::TensorView> {
  std::size_t operator()(const infini::rt::TensorView& view) const noexcept {
    constexpr std::size_t kPrime = 1000003;
    std::size_t value = std::hash<infini::rt::Device>{}(view.device()) * kPrime +
                        static_cast<std::size_t>(view.dtype());
    for (std::size_t axis = 0; axis < view.ndim(); ++axis) {
      value = value * kPrime + view.shape()[axis];
      value = value * kPrime + static_cast<std::size_t>(view.strides()[axis]);
    }
    return value;
  }
};

template <>
struct std::equal_to<infini::rt::TensorView> {
  bool operator()(const infini::rt::TensorView& a, const infini::rt::TensorView& b) const {
    return a.dtype() == b.dtype() && a.device() == b.device() && a.shape() == b.shape() &&
           a.strides() == b.strides();
  }
};
