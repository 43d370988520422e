#include "infini/rt/driver.h"

#include <map>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "rt/drivers/cpu.h"

namespace infini::rt {
namespace {

// Guarded by the LeafLock.
std::map<Device::Type, std::shared_ptr<Driver>>& RegisteredDrivers() {
  static std::map<Device::Type, std::shared_ptr<Driver>> drivers;
  return drivers;
}

std::shared_ptr<Driver> FindDriver(Device::Type type) {
  if (type == Device::Type::kCpu) return CpuDriver();
  const auto lock = LeafLock();
  return RegisteredDrivers()[type];
}

DeviceStatus StatusOf(Device::Type type, Driver* driver) {
  if (driver == nullptr) return {type, 0, "this build has no driver for it"};
  try {
    const int count = driver->DeviceCount();
    return {type, count, count > 0 ? "" : "its driver found no device"};
  } catch (const Error& error) {
    return {type, 0, error.what()};
  }
}

thread_local Device current_device;

}  // namespace

Driver::~Driver() = default;

void RegisterDriver(Device::Type type, std::shared_ptr<Driver> driver) {
  if (type == Device::Type::kCpu) Fail("the CPU's driver cannot be replaced");
  const auto lock = LeafLock();
  RegisteredDrivers()[type].swap(driver);
}

std::shared_ptr<Driver> DriverFor(Device device) {
  std::shared_ptr<Driver> driver = FindDriver(device.type());
  const DeviceStatus status = StatusOf(device.type(), driver.get());
  if (status.count == 0) {
    Fail(driver == nullptr ? Error::Kind::kDeviceNotSupported : Error::Kind::kDeviceNotFound,
         "device {} is not available: {}; use \"cpu\"", device.ToString(), status.reason);
  }
  if (device.index() < 0 || device.index() >= status.count) {
    Fail(Error::Kind::kDeviceNotFound, "device {} does not exist; use an index from 0 to {}",
         device.ToString(), status.count - 1);
  }
  return driver;
}

Device CurrentDevice() { return current_device; }

void SetCurrentDevice(Device device) {
  DriverFor(device);
  current_device = device;
}

DeviceStatus StatusOf(Device::Type type) { return StatusOf(type, FindDriver(type).get()); }

std::vector<DeviceStatus> ListDevices() {
  std::vector<DeviceStatus> devices;
  devices.reserve(static_cast<size_t>(Device::Type::kCount));
  for (int number = 0; number < static_cast<int>(Device::Type::kCount); ++number) {
    devices.push_back(StatusOf(static_cast<Device::Type>(number)));
  }
  return devices;
}

}  // namespace infini::rt
