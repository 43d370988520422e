#include "infini/rt/buffer.h"

#include <algorithm>

#include "base/format.h"
#include "infini/rt/driver.h"

namespace infini::rt {

Buffer::Buffer(size_t bytes, Device device) : size_(bytes) {
  const std::shared_ptr<Driver> driver = DriverFor(device);
  void* memory = driver->Allocate(device.index(), std::max<size_t>(bytes, 1));
  memory_.reset(static_cast<std::byte*>(memory), [driver, device](std::byte* pointer) {
    IgnoringErrors([&] { driver->Free(device.index(), pointer); });
  });
}

}  // namespace infini::rt
