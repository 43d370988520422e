#include "python/devices.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "infini/ops/cpu.h"
#include "infini/ops/module.h"
#include "infini/rt.h"
#include "python/device_memory.h"
#include "python/dlpack.h"
#include "python/errors.h"
#include "python/gil.h"
#include "python/tensors.h"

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

// Its device and type, or None for what is no tensor or cannot be used in place.
nb::object Locate(nb::handle object) {
  std::vector<rt::TensorView> views;
  try {
    if (!BorrowTensor(object, views)) return nb::none();
  } catch (const Error&) {
    return nb::none();
  }
  return nb::make_tuple(views[0].device().ToString(), NameOf(views[0].dtype()));
}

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
  module.def("load_torch_module", ops::LoadTorchModule);
  module.def("add_sdk_root", [](const std::string& device, const std::filesystem::path& root) {
    rt::AddSdkRoot(rt::Device::Parse(device).type(), root);
  });
  module.def("wait_for_stream", [](const std::string& name, uintptr_t stream) {
    const rt::Device device = rt::Device::Parse(name);
    const ReleasedGil release;
    rt::DriverFor(device)->Synchronize(device.index(), ToPointer(stream));
  });
  module.def("locate", Locate, nb::arg().none());
  module.def("add_dlpack_version", dlpack::AddVersion);
  DeviceMemory::Define(module);
}

}  // namespace infini::python
