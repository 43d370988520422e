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
  // A DLPack capsule, for a consumer that works on another stream or on the same one.
  nanobind::object Export(const std::vector<size_t>& shape, const std::vector<int64_t>& strides,
                          uint8_t type_code, uint8_t bits, bool is_for_other_stream);

  rt::Buffer buffer_;
  rt::Device device_;
  void* stream_;
  bool is_used_on_other_streams_ = false;
};

}  // namespace infini::python
