// Runs a definition once on host tensors, as constant folding does. Nothing is cached.
#pragma once

#include <optional>
#include <vector>

#include "infini/export.h"
#include "infini/ops/config.h"
#include "infini/ops/definition.h"

namespace infini::ops {

// A host tensor that shares ownership of its memory.
struct INFINI_API Array {
  rt::Buffer storage;
  Tensor view;

  // Uninitialised. The layout must be dense in some order.
  static Array Empty(DataType dtype, const Layout& layout);
  static Array CopyOf(const Tensor& source, Access access = Access::kDense);
};

// Optional inputs are left empty, or off the end.
using Inputs = std::vector<std::optional<Tensor>>;

// Allocates dense outputs and calls the operator.
INFINI_API std::vector<Array> Evaluate(const Definition& op, const Attributes& attributes,
                                       const Inputs& inputs, const Config& config = {});

// The operator's result as a view of input 0, if it has such a form for these strides.
INFINI_API std::optional<Tensor> ViewOf(const Definition& op, const Attributes& attributes,
                                        const Inputs& inputs);

}  // namespace infini::ops
