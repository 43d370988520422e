// Our devices, as PyTorch's.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <string>

#include "infini/rt/device.h"

namespace infini::aten {

// Empty if the PyTorch of this process serves that kind of device.
std::string WhyNotServed(rt::Device::Type type);

// Throws Error if PyTorch lacks that index.
c10::Device TorchDeviceOf(rt::Device device);

// Runs ATen calls in order with the work on a stream.
void OnStream(rt::Device device, c10::Device torch_device, void* stream,
              const std::function<void()>& work);

}  // namespace infini::aten
