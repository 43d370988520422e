#include "python/device_memory.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/format.h"
#include "python/dlpack.h"
#include "python/gil.h"
#include "python/tensors.h"

namespace infini::python {

namespace nb = nanobind;

void DeviceMemory::Copy(void* to, const void* from, rt::CopyKind kind) const {
  if (buffer_.size() == 0) return;
  const ReleasedGil release;
  const std::shared_ptr<rt::Driver> driver = rt::DriverFor(device_);
  if (stream_ != nullptr) driver->Synchronize(device_.index(), stream_);
  driver->CopyNow(device_.index(), to, from, buffer_.size(), kind);
}

nb::object DeviceMemory::Export(const std::vector<size_t>& shape,
                                const std::vector<int64_t>& strides, uint8_t type_code,
                                uint8_t bits, uintptr_t consumers_stream) {
  if (void* stream = ToPointer(consumers_stream); stream != stream_) {
    if (fence_.data() == nullptr) fence_ = rt::Buffer(1, device_);
    rt::DriverFor(device_)->Follow(device_.index(), stream, stream_);
  }
  return nb::ndarray<>(buffer_.data(), shape.size(), shape.data(), nb::find(*this), strides.data(),
                       {type_code, bits, 1}, device_.is_cpu() ? dlpack::kCpu : dlpack::kCuda,
                       device_.index())
      .cast();
}

void DeviceMemory::Define(nb::module_& module) {
  using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  using ConstantBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def("__init__",
           [](DeviceMemory* self, size_t bytes, const std::string& name, uintptr_t stream) {
             const rt::Device device = rt::Device::Parse(name);
             void* own = ToPointer(stream);
             new (self) DeviceMemory(rt::Buffer::OnStream(bytes, device, own, own), device, own);
           })
      .def(
          "address",
          [](const DeviceMemory& self) { return reinterpret_cast<uintptr_t>(self.buffer_.data()); })
      .def("stream",
           [](const DeviceMemory& self) { return reinterpret_cast<uintptr_t>(self.stream_); })
      .def("device", [](const DeviceMemory& self) { return self.device_.ToString(); })
      .def("write",
           [](const DeviceMemory& self, const ConstantBytes& source) {
             self.Copy(self.buffer_.data(), source.data(), rt::CopyKind::kHostToDevice);
           })
      .def("read",
           [](const DeviceMemory& self, const Bytes& target) {
             self.Copy(target.data(), self.buffer_.data(), rt::CopyKind::kDeviceToHost);
           })
      .def("export", &DeviceMemory::Export);
}

}  // namespace infini::python
