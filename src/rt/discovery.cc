// Which driver serves each type of device. A vendor's is opened when it is first asked for.
#include <array>
#include <filesystem>
#include <mutex>
#include <utility>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "rt/built_in.h"
#include "rt/drivers/drivers.h"

namespace infini::rt {
namespace {

struct Entry {
  std::shared_ptr<Driver> driver;
  std::vector<std::string> roots;
};

// Guarded by the LeafLock. Never destroyed, so that a caller's destructors may free memory.
Entry& EntryOf(Device::Type type) {
  static auto& entries = *new std::array<Entry, kDevices.size()>;
  return entries[static_cast<size_t>(type)];
}

std::shared_ptr<Driver> KnownDriver(Device::Type type) {
  const auto lock = LeafLock();
  std::shared_ptr<Driver>& driver = EntryOf(type).driver;
  if constexpr (HasDriver("cpu")) {
    if (!driver && type == Device::Type::kCpu) driver = MakeCpuDriver();
  }
  return driver;
}

std::vector<std::string> AddedRoots(Device::Type type) {
  const auto lock = LeafLock();
  return EntryOf(type).roots;
}

// The file of a driver that no built device needs is not compiled.
DriverSource SourceOf(Device::Type type) {
  [[maybe_unused]] const std::string_view driver = kDevices[static_cast<size_t>(type)].driver;
  if constexpr (HasDriver("ascend")) {
    if (driver == "ascend") return AscendSource();
  }
  if constexpr (HasDriver("cambricon")) {
    if (driver == "cambricon") return CambriconSource();
  }
  if constexpr (HasDriver("cuda_like")) {
    if (driver == "cuda_like") return CudaLikeSource(type);
  }
  if constexpr (HasDriver("kunlun")) {
    if (driver == "kunlun") return KunlunSource();
  }
  Fail("this build has no driver for it");
}

// Notes in `status` what it found. A failure is not remembered, so a later call looks again.
std::shared_ptr<Driver> OpenDriver(DeviceStatus& status) {
  if (!IsBuilt(kDevices[static_cast<size_t>(status.type)])) {
    Fail(Error::Kind::kDeviceNotSupported, "this build was configured without it");
  }
  static std::mutex opening;
  const std::lock_guard lock(opening);
  if (std::shared_ptr<Driver> opened = KnownDriver(status.type)) return opened;

  const DriverSource source = SourceOf(status.type);
  SearchResult found = FindLibrary(source.search, AddedRoots(status.type));
  status.library = found.path;
  status.tried = std::move(found.tried);
  if (found.path.empty()) {
    Fail("{} was not found; set {} to the SDK's folder", source.search.files[0],
         source.search.root_variables[0]);
  }
  std::shared_ptr<Driver> driver = source.open(status.type, Library(found.path));
  RegisterDriver(status.type, driver);
  return driver;
}

// Throws Error if there is no device of the status's type.
std::shared_ptr<Driver> FindDriver(DeviceStatus& status) {
  std::shared_ptr<Driver> driver = KnownDriver(status.type);
  if (!driver) driver = OpenDriver(status);
  status.count = driver->DeviceCount();
  if (status.count < 1) Fail("its driver found no device");
  return driver;
}

}  // namespace

void RegisterDriver(Device::Type type, std::shared_ptr<Driver> driver) {
  Device::StringFromType(type);  // Refuses an unknown one.
  if (type == Device::Type::kCpu) Fail("the CPU's driver cannot be replaced");
  const auto lock = LeafLock();
  EntryOf(type).driver.swap(driver);
}

void AddSdkRoot(Device::Type type, const std::string& root) {
  Device::StringFromType(type);
  const auto lock = LeafLock();
  EntryOf(type).roots.push_back(root);
}

std::shared_ptr<Driver> DriverFor(Device device) {
  Device::StringFromType(device.type());
  DeviceStatus status{device.type(), 0, ""};
  std::shared_ptr<Driver> driver;
  try {
    driver = FindDriver(status);
  } catch (const Error& error) {
    const bool is_left_out = error.kind() == Error::Kind::kDeviceNotSupported;
    throw Error(Format("device {} is not available: {}", device.ToString(), error.what()),
                is_left_out ? error.kind() : Error::Kind::kDeviceNotFound, error.vendor_code());
  }
  if (device.index() < 0 || device.index() >= status.count) {
    Fail(Error::Kind::kDeviceNotFound, "device {} does not exist; use an index from 0 to {}",
         device.ToString(), status.count - 1);
  }
  return driver;
}

void* OpenSdkLibrary(Device::Type type, const std::string& file) {
  const std::filesystem::path drivers_library = DriverFor(type)->Library();
  LibrarySearch search = SourceOf(type).search;
  search.files = search.plain_names = {file};
  const SearchResult found = FindLibrary(search, AddedRoots(type), drivers_library.parent_path());
  if (found.path.empty()) {
    Fail(Error::Kind::kDeviceNotFound, "{} was not found; tried {}", file, Join(found.tried));
  }
  return WithContext([&] { return file; }, [&] { return Library(found.path).handle(); });
}

DeviceStatus StatusOf(Device::Type type) {
  Device::StringFromType(type);
  DeviceStatus status{type, 0, ""};
  try {
    const std::shared_ptr<Driver> driver = FindDriver(status);
    status.library = driver->Library();
    for (int number = 0; number < static_cast<int>(Capability::kCount); ++number) {
      const auto capability = static_cast<Capability>(number);
      if (driver->Has(capability)) status.capabilities.push_back(capability);
    }
  } catch (const Error& error) {
    status.reason = error.what();
  }
  return status;
}

std::vector<DeviceStatus> ListDevices() {
  std::vector<DeviceStatus> devices;
  devices.reserve(kDevices.size());
  for (size_t number = 0; number < kDevices.size(); ++number) {
    devices.push_back(StatusOf(static_cast<Device::Type>(number)));
  }
  return devices;
}

}  // namespace infini::rt
