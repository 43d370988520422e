#pragma once

#include <cstddef>
#include <memory>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

// Shared ownership of uninitialised memory on one device.
class INFINI_API Buffer {
 public:
  Buffer() = default;

  // Throws Error if the memory cannot be had. The pointer is never null, even for 0 bytes.
  explicit Buffer(std::size_t bytes, Device device = {});

  // Host memory that the device copies to and from without waiting. It needs that Capability.
  static Buffer Pinned(std::size_t bytes, Device device);
  // Memory for the work that `stream` gets from now on. It is released without a wait, behind the
  // work of `last_stream`, which must exist until then. A device that cannot gives a plain Buffer.
  static Buffer OnStream(std::size_t bytes, Device device, void* stream, void* last_stream);

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return size_; }
  // If not, all that former owners did with the memory is complete.
  bool is_shared() const;

 private:
  template <typename Release>
  Buffer(void* memory, std::size_t bytes, Release release);

  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

}  // namespace infini::rt
