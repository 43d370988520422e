#include "infini/rt/device.h"

#include <charconv>

#include "base/device_table.h"
#include "base/format.h"

namespace infini::rt {
namespace {

const DeviceRow& RowOfType(Device::Type type) {
  const auto number = static_cast<size_t>(type);
  if (number >= kDevices.size())
    Fail(Error::Kind::kDeviceNotSupported, "unknown device type number {}", static_cast<int>(type));
  return kDevices[number];
}

}  // namespace

Device::Type Device::TypeFromString(const std::string& name) {
  for (size_t number = 0; number < kDevices.size(); ++number) {
    const DeviceRow& row = kDevices[number];
    if (name == row.name || name == row.torch_name) return static_cast<Type>(number);
  }
  Fail("unknown device \"{}\"; use one of {}", name,
       Join(kDevices, [](const DeviceRow& row) { return row.name; }));
}

std::string_view Device::StringFromType(Type type) { return RowOfType(type).name; }

std::string_view Device::TorchNameOfType(Type type) { return RowOfType(type).torch_name; }

Device Device::Parse(const std::string& text) {
  const size_t colon = text.find(':');
  const Type type = TypeFromString(text.substr(0, colon));
  if (colon == std::string::npos) return type;

  int index = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data() + colon + 1, end, index).ptr != end || index < 0) {
    Fail("bad device \"{}\"; write a number after the colon, as in \"{}:0\"", text,
         StringFromType(type));
  }
  return {type, index};
}

std::string Device::ToString() const { return Format("{}:{}", StringFromType(type_), index_); }

}  // namespace infini::rt
