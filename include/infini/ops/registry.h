// Finds operators and chooses kernels. Definitions and kernels live as long as the process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/definition.h"
#include "infini/ops/kernel.h"

namespace infini::ops {

// Throws Error for an unknown name.
INFINI_API const Definition& FindOperator(std::string_view name);
INFINI_API std::vector<const Definition*> ListOperators();

// Kernels are tried newest first; an operator's reference is the CPU's last.
INFINI_API void RegisterKernel(Kernel kernel);

inline constexpr std::string_view kReferenceKernel = "reference";

struct KernelChoice {
  const Kernel* kernel = nullptr;  // Null if none accepts.
  Support support = {};
  std::string refusals = {};  // Why each kernel tried before it declined.
};

// The first of the device's kernels that accepts. A non-empty `kernel_name` allows only that one.
INFINI_API KernelChoice ChooseKernel(const Definition& op, Device::Type device,
                                     const Signature& signature, std::string_view kernel_name = {});

}  // namespace infini::ops
