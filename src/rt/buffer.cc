#include "infini/rt/buffer.h"

#include <algorithm>

#include "base/format.h"
#include "infini/rt/driver.h"

namespace infini::rt {
namespace {

// Such a buffer shares one allocation with its count of owners, which is several times faster than
// asking the driver. A sanitizer has to see where each ends.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallHostBytes = 0;
#else
constexpr size_t kSmallHostBytes = 896;
#endif

}  // namespace

template <typename Release>
Buffer::Buffer(void* memory, size_t bytes, Release release)
    : memory_(static_cast<std::byte*>(memory),
              [release](std::byte* pointer) { IgnoringErrors([&] { release(pointer); }); }),
      size_(bytes) {}

Buffer::Buffer(size_t bytes, Device device) {
  if (bytes <= kSmallHostBytes && device == Device{}) {
    size_t room = bytes + Driver::kAlignment;
    const auto block = std::make_shared_for_overwrite<std::byte[]>(room);
    void* start = block.get();
    memory_ = {block, static_cast<std::byte*>(std::align(Driver::kAlignment, bytes, start, room))};
    size_ = bytes;
    return;
  }
  const std::shared_ptr<Driver> driver = DriverFor(device);
  *this = {driver->Allocate(device.index(), std::max<size_t>(bytes, 1)), bytes,
           [=](void* memory) { driver->Free(device.index(), memory); }};
}

bool Buffer::is_shared() const {
  if (memory_.use_count() > 1) return true;
  // Reading the count orders nothing, but the release of a copy synchronises with earlier ones.
  std::shared_ptr(memory_).reset();
  return false;
}

Buffer Buffer::Pinned(size_t bytes, Device device) {
  const std::shared_ptr<Driver> driver = DriverFor(device);
  return {driver->AllocatePinned(device.index(), std::max<size_t>(bytes, 1)), bytes,
          [=](void* memory) { driver->FreePinned(device.index(), memory); }};
}

Buffer Buffer::OnStream(size_t bytes, Device device, void* stream, void* last_stream) {
  const std::shared_ptr<Driver> driver = DriverFor(device);
  try {
    if (driver->Has(Capability::kAsyncAllocation)) {
      return {driver->AllocateOnStream(device.index(), std::max<size_t>(bytes, 1), stream), bytes,
              [=](void* memory) { driver->FreeOnStream(device.index(), memory, last_stream); }};
    }
  } catch (const Error& error) {
    // A library may have the call while the device, such as a virtual one, cannot do it.
    if (error.kind() != Error::Kind::kNotSupported) throw;
  }
  return Buffer(bytes, device);
}

}  // namespace infini::rt
