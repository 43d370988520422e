#include "capi/boundary.h"

#include "base/device_table.h"

namespace infini::capi {

infiniStatus_t FailureStatus() noexcept {
  switch (LastFailure().kind) {
    case Error::Kind::kOther:
    case Error::Kind::kModel:
    case Error::Kind::kArgument: return INFINI_STATUS_BAD_PARAM;
    case Error::Kind::kType: return INFINI_STATUS_BAD_TENSOR_DTYPE;
    case Error::Kind::kShape: return INFINI_STATUS_BAD_TENSOR_SHAPE;
    case Error::Kind::kStrides: return INFINI_STATUS_BAD_TENSOR_STRIDES;
    case Error::Kind::kNullPointer: return INFINI_STATUS_NULL_POINTER;
    case Error::Kind::kWorkspace: return INFINI_STATUS_INSUFFICIENT_WORKSPACE;
    case Error::Kind::kDeviceNotFound: return INFINI_STATUS_DEVICE_NOT_FOUND;
    case Error::Kind::kNoKernel:
    case Error::Kind::kDeviceNotSupported: return INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED;
    case Error::Kind::kNotSupported: return INFINI_STATUS_NOT_IMPLEMENTED;
    case Error::Kind::kOutOfMemory:
    case Error::Kind::kDeviceFailure: break;
  }
  return INFINI_STATUS_INTERNAL_ERROR;
}

rt::Device::Type FromC(infiniDevice_t device) {
  for (size_t number = 0; number < kDevices.size(); ++number) {
    if (kDevices[number].c_number == device) return static_cast<rt::Device::Type>(number);
  }
  Fail(Error::Kind::kDeviceNotSupported, "device type {} is not supported",
       static_cast<int>(device));
}

infiniDevice_t ToC(rt::Device::Type type) {
  const DeviceRow& row = kDevices.at(static_cast<size_t>(type));
  if (!row.c_number) {
    Fail(Error::Kind::kDeviceNotSupported, "device {} has no number in the C API", row.name);
  }
  return *row.c_number;
}

}  // namespace infini::capi
