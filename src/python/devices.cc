#include "python/devices.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "infini/ops/cpu.h"
#include "infini/ops/module.h"
#include "infini/rt.h"
#include "python/errors.h"

namespace infini::python {
namespace {

namespace nb = nanobind;

nb::tuple Describe(const rt::DeviceStatus& status) {
  nb::list tried;
  for (const std::string& path : status.tried) {
    tried.append(Text(path));
  }
  nb::list capabilities;
  for (const rt::Capability capability : status.capabilities) {
    capabilities.append(NameOf(capability));
  }
  return nb::make_tuple(rt::Device::StringFromType(status.type), status.count,
                        Printable(status.reason), Text(status.library), nb::tuple(tried),
                        nb::tuple(capabilities));
}

nb::list Devices() {
  nb::list entries;
  for (const rt::DeviceStatus& status : rt::ListDevices()) {
    entries.append(Describe(status));
  }
  return entries;
}

nb::tuple CheckRuntime(const std::string& device, const std::string& name) {
  constexpr std::array kOutcomes = {"passed", "failed", "not supported"};
  const rt::CheckResult result = rt::CheckRuntime(rt::Device::Parse(device), name).front();
  return nb::make_tuple(kOutcomes.at(static_cast<size_t>(result.outcome)),
                        Printable(result.detail));
}

// A copy of some bytes on a device.
class DeviceMemory {
 public:
  DeviceMemory(const nb::bytes& bytes, const std::string& device)
      : device_(rt::Device::Parse(device)), buffer_(bytes.size(), device_) {
    Copy(buffer_.data(), bytes.c_str(), rt::CopyKind::kHostToDevice);
  }

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(buffer_.data()); }

  nb::bytes Read() const {
    std::string bytes(buffer_.size(), '\0');
    Copy(bytes.data(), buffer_.data(), rt::CopyKind::kDeviceToHost);
    return nb::bytes(bytes.data(), bytes.size());
  }

 private:
  void Copy(void* to, const void* from, rt::CopyKind kind) const {
    if (buffer_.size() > 0)
      rt::DriverFor(device_)->CopyNow(device_.index(), to, from, buffer_.size(), kind);
  }

  rt::Device device_;
  rt::Buffer buffer_;
};

}  // namespace

void DefineDevices(nb::module_& module) {
  module.def("devices", Devices);
  module.def("device_status", [](const std::string& device) {
    return Describe(rt::StatusOf(rt::Device::Parse(device).type()));
  });
  module.def("cpu_instruction_set", ops::CpuInstructionSet);
  module.def("runtime_checks", rt::ListRuntimeChecks);
  module.def("check_runtime", CheckRuntime);
  module.def("load_module", [](const std::filesystem::path& path) { ops::LoadModule(path); });
  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def(nb::init<const nb::bytes&, const std::string&>())
      .def("address", &DeviceMemory::address)
      .def("read", &DeviceMemory::Read);
}

}  // namespace infini::python
