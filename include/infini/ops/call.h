// Eager calls on host tensors: supports, prepare and run in one go.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infini/export.h"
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

struct CallOptions {
  int threads = 1;
  // If not empty, the one kernel that may run; the call fails if it declines.
  std::string kernel = {};
};

// Optional inputs are left empty, or off the end.
using Inputs = std::vector<std::optional<Tensor>>;

// Writes into `outputs`, which may have any strides but must overlap nothing.
// Returns the kernel that served the call.
INFINI_API const Kernel& Call(const Definition& op, const Attributes& attributes,
                              const Inputs& inputs, const std::vector<Tensor>& outputs,
                              const CallOptions& options = {});

// Allocates dense outputs and calls the operator.
INFINI_API std::vector<Array> Evaluate(const Definition& op, const Attributes& attributes,
                                       const Inputs& inputs, const CallOptions& options = {});

// The operator's result as a view of input 0, if it has such a form for these strides.
INFINI_API std::optional<Tensor> ViewOf(const Definition& op, const Attributes& attributes,
                                        const Inputs& inputs);

}  // namespace infini::ops
