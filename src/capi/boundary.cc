#include "capi/boundary.h"

#include "base/device_table.h"

namespace infini::capi {
namespace {

constexpr auto kTypesInC = std::to_array<std::pair<infiniDtype_t, rt::DataType>>({
    {INFINI_DTYPE_BOOL, rt::DataType::kBool},
    {INFINI_DTYPE_I8, rt::DataType::kInt8},
    {INFINI_DTYPE_I16, rt::DataType::kInt16},
    {INFINI_DTYPE_I32, rt::DataType::kInt32},
    {INFINI_DTYPE_I64, rt::DataType::kInt64},
    {INFINI_DTYPE_U8, rt::DataType::kUInt8},
    {INFINI_DTYPE_BYTE, rt::DataType::kUInt8},
    {INFINI_DTYPE_U16, rt::DataType::kUInt16},
    {INFINI_DTYPE_U32, rt::DataType::kUInt32},
    {INFINI_DTYPE_U64, rt::DataType::kUInt64},
    {INFINI_DTYPE_F16, rt::DataType::kFloat16},
    {INFINI_DTYPE_F32, rt::DataType::kFloat32},
    {INFINI_DTYPE_F64, rt::DataType::kFloat64},
    {INFINI_DTYPE_BF16, rt::DataType::kBFloat16},
});

}  // namespace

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

rt::DataType FromC(infiniDtype_t dtype) {
  for (const auto& [number, type] : kTypesInC) {
    if (number == dtype) return type;
  }
  Fail(Error::Kind::kType, "dtype {} is not supported", static_cast<int>(dtype));
}

infiniDtype_t ToC(rt::DataType dtype) {
  for (const auto& [number, type] : kTypesInC) {
    if (type == dtype) return number;
  }
  return INFINI_DTYPE_INVALID;
}

}  // namespace infini::capi
