// Shared libraries that add kernels and operators. See docs/porting.md.
#pragma once

#include <string>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::ops {

// It changes whenever a module has to be built again.
inline constexpr int kModuleVersion = 2;

// Throws Error if the file is no module of this version. Loading one again does nothing.
INFINI_API void LoadModule(const std::string& path);

// Loads every libinfini_<device>*.so in the folders of modules, once. Choosing a kernel does so
// too.
INFINI_API void LoadModulesFor(rt::Device::Type device);

// Adds the kernels that call PyTorch. Throws Error if they were not built, or for another release.
INFINI_API void LoadTorchModule();

}  // namespace infini::ops

// Defines a module's one entry. `function` calls RegisterKernel, RegisterOperator or
// RegisterDriver.
#define INFINI_KERNEL_MODULE(function)                             \
  extern "C" INFINI_API int infini_register_kernels(int version) { \
    if (version == infini::ops::kModuleVersion) (function)();      \
    return infini::ops::kModuleVersion;                            \
  }
