// The entry of libinfini_nvidia.so.
#include "infini/ops/module.h"

#include <dlfcn.h>

#include "kernels/cuda/device/runtime.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {
namespace {

void RegisterNvidiaKernels() {
  constexpr rt::Device::Type kDevice = rt::Device::Type::kNvidia;
  // The streams and the memory of one runtime mean nothing to another.
  const std::string drivers_runtime = rt::DriverFor(kDevice)->Library();
  if (!UsesRuntime(dlopen(drivers_runtime.c_str(), RTLD_NOW | RTLD_NOLOAD))) {
    throw Error(StrCat("the kernels were built for libcudart.so.", RuntimeMajorVersion(),
                       ", but the device is driven by ", drivers_runtime),
                Error::Kind::kDeviceNotFound);
  }
  RegisterKernels(kDevice);
}

}  // namespace
}  // namespace infini::cuda

INFINI_KERNEL_MODULE(infini::cuda::RegisterNvidiaKernels)
