// What every C function needs.
#pragma once

#include "base/last_failure.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infinicore.h"

namespace infini::capi {

// For this thread's last failure.
infiniStatus_t FailureStatus() noexcept;

inline infiniStatus_t Refuse(Error::Kind kind, const char* message) noexcept {
  NoteFailure(kind, message);
  return FailureStatus();
}

template <typename Work>
infiniStatus_t Guard(const Work& work) noexcept {
  return Succeeds(work) ? INFINI_STATUS_SUCCESS : FailureStatus();
}

// Both throw Error for a device that the other side has no number for.
rt::Device::Type FromC(infiniDevice_t device);
infiniDevice_t ToC(rt::Device::Type type);
// Throws Error for a type that the stack cannot compute in.
rt::DataType FromC(infiniDtype_t dtype);
// INFINI_DTYPE_INVALID for one that is not among those.
infiniDtype_t ToC(rt::DataType dtype);

}  // namespace infini::capi
