#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

enum class CopyKind { kHostToDevice, kDeviceToHost };

// What the stack needs from a kind of device. Calls may come from any thread, and throw Error on
// failure. The host never reads or writes through a device pointer, but may add a byte offset.
class INFINI_API Driver {
 public:
  virtual ~Driver();

  virtual int DeviceCount() = 0;

  // The memory is aligned to at least kAlignment bytes.
  virtual void* Allocate(int device_index, std::size_t bytes) = 0;
  virtual void Free(int device_index, void* pointer) noexcept = 0;

  // Work on one stream runs in order. A device without streams returns null.
  virtual void* CreateStream(int device_index) = 0;
  virtual void DestroyStream(int device_index, void* stream) noexcept = 0;
  virtual void Synchronize(int device_index, void* stream) = 0;

  // May return before the copy is done: both sides must stay as they are until Synchronize.
  virtual void Copy(int device_index, void* destination, const void* source, std::size_t bytes,
                    CopyKind kind, void* stream) = 0;

  static constexpr std::size_t kAlignment = 64;
};

// Makes `driver` serve a type of device from now on. The CPU's driver cannot be replaced.
INFINI_API void RegisterDriver(Device::Type type, std::shared_ptr<Driver> driver);

// Throws Error, with the reason, if the device is not present.
INFINI_API std::shared_ptr<Driver> DriverFor(Device device);

// The device of this thread's C API calls. Every thread starts on the CPU.
INFINI_API Device CurrentDevice();
// Throws Error if the device is not present.
INFINI_API void SetCurrentDevice(Device device);

struct DeviceStatus {
  Device::Type type;
  int count;
  std::string reason;  // Why count is 0.
};

INFINI_API DeviceStatus StatusOf(Device::Type type);
// One entry per device type, present or not.
INFINI_API std::vector<DeviceStatus> ListDevices();

}  // namespace infini::rt
