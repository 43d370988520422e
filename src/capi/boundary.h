// What every C function needs. Each library that compiles this has a last error of its own.
#pragma once

#include "base/format.h"
#include "infini/rt/device.h"
#include "infinicore.h"

namespace infini::capi {

const char* LastError();
infiniStatus_t Refuse(infiniStatus_t status, const char* message) noexcept;
// For use inside a catch block.
infiniStatus_t StatusOfException() noexcept;

// No exception gets past this.
template <typename Work>
infiniStatus_t Guard(const Work& work) noexcept {
  try {
    work();
    return INFINI_STATUS_SUCCESS;
  } catch (...) {
    return StatusOfException();
  }
}

template <typename T>
T* Require(T* pointer, const char* name) {
  if (pointer == nullptr) Fail(Error::Kind::kNullPointer, "{} is a null pointer", name);
  return pointer;
}

// Both throw Error for a device that the other side has no number for.
rt::Device::Type FromC(infiniDevice_t device);
infiniDevice_t ToC(rt::Device::Type type);

}  // namespace infini::capi
