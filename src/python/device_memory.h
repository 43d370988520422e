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
  ~DeviceMemory();

  static void Define(nanobind::module_& module);

 private:
  void Copy(void* to, const void* from, rt::CopyKind kind) const;
  // A DLPack capsule, for a consumer that works on the stream with that handle.
  nanobind::object Export(const std::vector<size_t>& shape, const std::vector<int64_t>& strides,
                          uint8_t type_code, uint8_t bits, uintptr_t consumers_stream);

  rt::Buffer buffer_;
  rt::Device device_;
  void* stream_;
  bool is_lent_to_default_stream_ = false;
  // Such a stream may be gone before the memory is, so its handle is not kept.
  bool is_lent_to_other_stream_ = false;
};

}  // namespace infini::python
