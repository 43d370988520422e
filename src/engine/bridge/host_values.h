// Tensors that are computed before any run: folded constants and shape arithmetic.
#pragma once

#include <optional>
#include <vector>

#include "infini/ops.h"

namespace infini::engine {

// Omitted inputs are null. Where the operator allows, the result is a view that shares storage.
std::vector<ops::Array> EvaluateOnHost(const ops::Definition& op, const ops::Attributes& attributes,
                                       const std::vector<const ops::Array*>& inputs, int threads);

ops::Array ConvertArray(const ops::Tensor& tensor, rt::DataType dtype);

// For the types whose values TensorInfo follows.
ops::Array IntegerArray(rt::DataType dtype, const ops::Sizes& shape, const ops::Sizes& values);

// An operator's only output, if its shape rule has worked out all the values.
std::optional<ops::Array> ArrayOfValues(const std::vector<ops::TensorInfo>& outputs);

}  // namespace infini::engine
