// How names, arrays and shapes cross between Python and the engine.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "infini/engine/model.h"

namespace infini::python {

// Names cross as bytes, since a file's names need not be valid UTF-8.
std::string ToString(const nanobind::bytes& name);

// Arrays cross as unsigned words beside their type's name, since bfloat16 has no buffer format.
using InputArray = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;
rt::TensorView ViewOf(const InputArray& array, const std::string& dtype);

// As the shape of infini.TensorSpec.
nanobind::object ShapeOf(const std::optional<std::vector<TensorSpec::Axis>>& shape);

}  // namespace infini::python
