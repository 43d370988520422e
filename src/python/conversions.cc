#include "python/conversions.h"

#include <nanobind/stl/optional.h>

#include "python/errors.h"

namespace infini::python {

namespace nb = nanobind;

std::string ToString(const nb::bytes& name) { return {name.c_str(), name.size()}; }

rt::TensorView ViewOf(const InputArray& array, const std::string& dtype) {
  rt::TensorView::Shape shape;
  rt::TensorView::Strides strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(array.shape(axis));
    strides.push_back(array.stride(axis));
  }
  return {const_cast<void*>(array.data()), shape, rt::DataTypeFromName(dtype), {}, strides};
}

nb::object ShapeOf(const std::optional<std::vector<TensorSpec::Axis>>& shape) {
  if (!shape) return nb::none();
  nb::list axes;
  for (const TensorSpec::Axis& axis : *shape) {
    if (axis.size || axis.name.empty()) {
      axes.append(axis.size);
    } else {
      axes.append(Text(axis.name));
    }
  }
  return nb::tuple(axes);
}

}  // namespace infini::python
