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

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return size_; }

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

}  // namespace infini::rt
