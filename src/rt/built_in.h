// Which devices this build serves, by its WITH_* options.
#pragma once

#include <algorithm>

#include "base/device_table.h"

namespace infini::rt {

// Those that were asked for by name come first.
inline constexpr std::string_view kBuiltDevices[] = {INFINI_BUILT_DEVICES};

constexpr bool IsBuilt(const DeviceRow& row) {
  return std::ranges::count(kBuiltDevices, row.name) > 0;
}

constexpr bool HasDriver(std::string_view driver) {
  return std::ranges::any_of(
      kDevices, [&](const DeviceRow& row) { return row.driver == driver && IsBuilt(row); });
}

// The CPU, unless the build has none.
constexpr Device::Type StartingType() {
  const std::string_view name = HasDriver("cpu") ? "cpu" : kBuiltDevices[0];
  return static_cast<Device::Type>(std::ranges::find(kDevices, name, &DeviceRow::name) -
                                   kDevices.begin());
}

}  // namespace infini::rt
