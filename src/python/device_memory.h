#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "infini/rt.h"

namespace infini::python {

// The bytes behind an infini.DeviceArray.
class DeviceMemory {
 public:
  // Work on the buffer goes to `stream`, and its release comes behind that.
  DeviceMemory(rt::Buffer buffer, rt::Device device, void* stream)
      : buffer_(std::move(buffer)), device_(device), stream_(stream) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  static void Define(nanobind::module_& module);

 private:
  void Copy(void* to, const void* from, rt::CopyKind kind) const;
  // A DLPack capsule, for a consumer that works on the stream with that handle.
  nanobind::object Export(const std::vector<size_t>& shape, const std::vector<int64_t>& strides,
                          uint8_t type_code, uint8_t bits, uintptr_t consumers_stream);

  rt::Buffer buffer_;
  rt::Device device_;
  void* stream_;
  // Set once the memory is lent to another stream, which may be gone before the memory is. Its
  // release comes first and waits for all streams. SynchronizeDevice would invalidate captures.
  rt::Buffer fence_;
};

}  // namespace infini::python
