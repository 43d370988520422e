#include "kernels/torch/aten/devices.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <optional>

#include "infini/error.h"
#include "infini/rt/driver.h"
#include "infini/str_cat.h"

namespace infini::aten {
namespace {

using DeviceType = rt::Device::Type;

std::string TorchNameOf(DeviceType type) { return std::string(rt::Device::TorchNameOfType(type)); }

// Empty while PyTorch does not know the name, which a vendor's plug-in adds.
std::optional<c10::DeviceType> TorchTypeOf(DeviceType type) {
  try {
    return c10::Device(TorchNameOf(type)).type();
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

int CountOf(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::getDeviceGuardImpl(type)->deviceCount()
                                             : 0;
}

// c10::cuda::getStreamFromExternal. It is looked up, so that the module needs no CUDA to build.
using StreamWrapper = c10::Stream (*)(void* stream, c10::DeviceIndex index);

StreamWrapper CudaStreamWrapper() {
  static const auto wrapper = [] {
    void* library = dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD);
    constexpr const char* kName = "_ZN3c104cuda21getStreamFromExternalEP11CUstream_sta";
    return reinterpret_cast<StreamWrapper>(library != nullptr ? dlsym(library, kName) : nullptr);
  }();
  return wrapper;
}

}  // namespace

std::string WhyNotServed(DeviceType type) {
  const std::string name = TorchNameOf(type);
  const std::optional<c10::DeviceType> torch_type = TorchTypeOf(type);
  if (!torch_type || CountOf(*torch_type) == 0) {
    return StrCat("this PyTorch has no \"", name, "\" device, which it needs for ",
                  rt::Device::StringFromType(type), "; import the vendor's plug-in first");
  }
  // Several vendors' builds say "cuda", and NVIDIA's must not be given their memory.
  if (name == TorchNameOf(DeviceType::kNvidia) && type != DeviceType::kNvidia) {
    const rt::DeviceStatus nvidia = rt::StatusOf(DeviceType::kNvidia);
    if (nvidia.count > 0 && nvidia.library != rt::StatusOf(type).library) {
      return StrCat("this PyTorch's \"cuda\" may be the NVIDIA GPU, rather than ",
                    rt::Device::StringFromType(type));
    }
  }
  return "";
}

c10::Device TorchDeviceOf(rt::Device device) {
  if (device.is_cpu()) return c10::kCPU;
  const c10::DeviceType type = TorchTypeOf(device.type()).value();
  if (device.index() >= CountOf(type)) {
    throw Error(StrCat("PyTorch has ", CountOf(type), " \"", TorchNameOf(device.type()),
                       "\" device(s), and so not ", device.ToString()),
                Error::Kind::kDeviceNotFound);
  }
  return {type, static_cast<c10::DeviceIndex>(device.index())};
}

void OnStream(rt::Device device, c10::Device torch_device, void* stream,
              const std::function<void()>& work) {
  if (device.is_cpu()) return work();
  const c10::DeviceGuard on_device(torch_device);
  if (device.type() == DeviceType::kNvidia && CudaStreamWrapper() != nullptr) {
    const c10::StreamGuard on_stream(CudaStreamWrapper()(stream, torch_device.index()));
    return work();
  }
  // PyTorch cannot adopt this stream, so the two take turns.
  rt::DriverFor(device)->Synchronize(device.index(), stream);
  const c10::Stream own = c10::impl::VirtualGuardImpl(torch_device.type()).getStream(torch_device);
  try {
    work();
  } catch (...) {
    own.synchronize();
    throw;
  }
  own.synchronize();
}

}  // namespace infini::aten
