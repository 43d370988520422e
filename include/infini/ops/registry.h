// Finds operators and chooses kernels. Definitions and kernels live as long as the process.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/definition.h"
#include "infini/ops/kernel.h"

namespace infini::ops {

// Throws Error for a name that is unknown even after the CPU's modules are loaded.
INFINI_API const Definition& FindOperator(std::string_view name);
// The built-in ones by name, then those of modules.
INFINI_API std::vector<const Definition*> ListOperators();

// Adds an operator, with its reference as a CPU kernel. Unless it is internal, it is a Function
// too. Throws Error if the definition is incomplete or its name is taken.
INFINI_API void RegisterOperator(Definition definition);

// Kernels are tried by rising implementation index, and newest first within one. An operator's
// reference is the last of the CPU's index 0.
INFINI_API void RegisterKernel(Kernel kernel);

inline constexpr std::string_view kReferenceKernel = "reference";

struct KernelChoice {
  const Kernel* kernel = nullptr;  // Null if none accepts.
  Support support = {};
  std::string refusals = {};  // Why each kernel tried before it declined.
};

// The first of the device's kernels that accepts, among those of `implementation` if it is given.
INFINI_API KernelChoice ChooseKernel(const Definition& op, Device::Type device,
                                     const Signature& signature,
                                     std::optional<std::size_t> implementation = std::nullopt);

// The indices that have a kernel for the operator on the device, in order.
INFINI_API std::vector<std::size_t> ListImplementations(const Definition& op, Device::Type device);

struct PreparedCopy {
  const Kernel* kernel;
  PreparedKernel prepared;
};

// A change of strides within one device. Empty if that device has no kernel for it.
INFINI_API std::optional<PreparedCopy> PrepareCopy(Device device, const Operand& source,
                                                   const Layout& target, int threads);

}  // namespace infini::ops
