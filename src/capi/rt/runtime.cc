// The functions of infinirt.h.
#include <algorithm>
#include <cstring>

#include "base/device_table.h"
#include "capi/boundary.h"
#include "infini/rt/driver.h"
#include "infinirt.h"

namespace {

namespace rt = infini::rt;
using infini::Error;
using infini::Fail;
using infini::capi::Guard;
using infini::capi::Require;

void CopyNow(void* destination, const void* source, size_t bytes, infinirtMemcpyKind_t kind) {
  const rt::Device device = rt::CurrentDevice();
  if (kind == INFINIRT_MEMCPY_H2H || device.is_cpu()) {
    std::memmove(destination, source, bytes);
    return;
  }
  if (kind == INFINIRT_MEMCPY_D2D) {
    Fail(Error::Kind::kDeviceNotSupported, "{} cannot copy within itself", device.ToString());
  }
  const std::shared_ptr<rt::Driver> driver = rt::DriverFor(device);
  const bool is_upload = kind == INFINIRT_MEMCPY_H2D;
  driver->Copy(device.index(), destination, source, bytes,
               is_upload ? rt::CopyKind::kHostToDevice : rt::CopyKind::kDeviceToHost, nullptr);
  driver->Synchronize(device.index(), nullptr);
}

}  // namespace

const char* infinirtGetLastError() { return infini::capi::LastError(); }

infiniStatus_t infinirtInit() { return INFINI_STATUS_SUCCESS; }

infiniStatus_t infinirtGetAllDeviceCount(int* counts) {
  return Guard([&] {
    std::fill_n(Require(counts, "counts"), INFINI_DEVICE_TYPE_COUNT, 0);
    for (const rt::DeviceStatus& status : rt::ListDevices()) {
      const infini::DeviceRow& row = infini::kDevices[static_cast<size_t>(status.type)];
      if (row.c_number) counts[*row.c_number] = status.count;
    }
  });
}

infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int* count) {
  return Guard([&] { *Require(count, "count") = rt::StatusOf(infini::capi::FromC(device)).count; });
}

infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id) {
  return Guard([&] { rt::SetCurrentDevice({infini::capi::FromC(device), id}); });
}

infiniStatus_t infinirtGetDevice(infiniDevice_t* device, int* id) {
  return Guard([&] {
    if (device != nullptr) *device = infini::capi::ToC(rt::CurrentDevice().type());
    if (id != nullptr) *id = rt::CurrentDevice().index();
  });
}

infiniStatus_t infinirtDeviceSynchronize() {
  const rt::Device device = rt::CurrentDevice();
  return Guard([&] { rt::DriverFor(device)->Synchronize(device.index(), nullptr); });
}

infiniStatus_t infinirtMalloc(void** pointer, size_t bytes) {
  const rt::Device device = rt::CurrentDevice();
  return Guard([&] {
    *Require(pointer, "pointer") = nullptr;
    if (bytes > 0) *pointer = rt::DriverFor(device)->Allocate(device.index(), bytes);
  });
}

infiniStatus_t infinirtFree(void* pointer) {
  const rt::Device device = rt::CurrentDevice();
  return Guard([&] {
    if (pointer != nullptr) rt::DriverFor(device)->Free(device.index(), pointer);
  });
}

infiniStatus_t infinirtMemcpy(void* destination, const void* source, size_t bytes,
                              infinirtMemcpyKind_t kind) {
  return Guard([&] {
    if (kind < INFINIRT_MEMCPY_H2H || kind > INFINIRT_MEMCPY_D2D) {
      Fail(Error::Kind::kArgument, "kind {} is no kind of copy", static_cast<int>(kind));
    }
    if (bytes == 0) return;
    CopyNow(Require(destination, "destination"), Require(source, "source"), bytes, kind);
  });
}
