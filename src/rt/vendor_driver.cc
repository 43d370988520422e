#include "rt/vendor_driver.h"

#include <utility>

#include "base/leaf_lock.h"

namespace infini::rt {

VendorDriver::VendorDriver(Device::Type type, rt::Library library, const ThreadSetup& setup)
    : type_(type),
      library_(std::move(library)),
      get_device_(Required(setup.get_device)),
      set_device_(Required(setup.set_device)),
      always_sets_device_(setup.always_sets_device),
      exchange_capture_mode_(
          setup.exchange_capture_mode.empty() ? Symbol{} : Optional(setup.exchange_capture_mode)) {}

VendorDriver::OnDevice::OnDevice(VendorDriver& driver, int index) : driver_(driver) {
  driver.is_in_use_.at(index) = true;
  // With some libraries, a thread has no device until it sets one.
  int current = 0;
  const bool has_current = driver.get_device_.address(&current) == 0;
  const bool is_current = has_current && driver.IndexOf(current) == index;
  if (!is_current || driver.always_sets_device_) driver.Select(index);
  if (has_current && !is_current) previous_ = driver.IndexOf(current);

  constexpr int kRelaxedMode = 2;
  int mode = kRelaxedMode;
  if (driver.exchange_capture_mode_ && driver.exchange_capture_mode_.address(&mode) == 0)
    previous_capture_mode_ = mode;
}

VendorDriver::OnDevice::~OnDevice() {
  if (previous_capture_mode_) driver_.exchange_capture_mode_.address(&*previous_capture_mode_);
  if (previous_) driver_.set_device_.address(*previous_);
}

VendorDriver::Symbol VendorDriver::Required(const std::string& name) const {
  Symbol symbol = Optional(name);
  if (symbol.address == nullptr) Fail("{} lacks the function {}", library_.path(), name);
  return symbol;
}

void VendorDriver::RefuseSymbol(const std::string& name) const {
  throw Error(Format("not supported: {} lacks the function {}", library_.path(), name),
              Error::Kind::kNotSupported, NotSupportedCode());
}

void VendorDriver::CountDevices(const VendorFunction<int*>& count) {
  Check(count.name, count.address(&device_count_));
  if (device_count_ < 1) Fail("{} found no device", count.name);
  is_in_use_ = std::vector<std::atomic<bool>>(device_count_);
}

void VendorDriver::Check(const std::string& function, int status) {
  if (status == 0) return;
  const auto [kind, text] = Explain(function, status);
  throw Error(Format("{}{} failed with {} code {}{}",
                     kind == Error::Kind::kOutOfMemory ? "out of memory: " : "", function,
                     Device::StringFromType(type_), status, text.empty() ? "" : " (" + text + ")"),
              kind, status);
}

std::vector<int> VendorDriver::DevicesInUse() const {
  std::vector<int> indices;
  for (int index = 0; index < device_count_; ++index) {
    if (is_in_use_[index]) indices.push_back(index);
  }
  return indices;
}

void* VendorDriver::Own(int index, void* start, size_t bytes) {
  const auto lock = LeafLock();
  owned_[reinterpret_cast<uintptr_t>(start)] = {index, bytes};
  return start;
}

int VendorDriver::Disown(void* start, int otherwise) {
  const auto lock = LeafLock();
  const auto entry = owned_.extract(reinterpret_cast<uintptr_t>(start));
  return entry ? entry.mapped().index : otherwise;
}

int VendorDriver::OwnerOf(const void* handle, int otherwise) const {
  const auto address = reinterpret_cast<uintptr_t>(handle);
  const auto lock = LeafLock();
  const auto next = owned_.upper_bound(address);
  if (next == owned_.begin()) return otherwise;
  const auto& [start, owned] = *std::prev(next);
  return address - start < owned.bytes ? owned.index : otherwise;
}

int VendorDriver::OwnerOfCopy(const void* destination, const void* source, CopyKind kind,
                              int otherwise) const {
  return OwnerOf(kind == CopyKind::kDeviceToHost ? source : destination, otherwise);
}

}  // namespace infini::rt
