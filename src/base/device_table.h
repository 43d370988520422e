// The one list of devices. CMake reads the names from here for its WITH_* options.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "infini/rt/device.h"
#include "infinicore.h"

namespace infini {

struct DeviceRow {
  std::string_view name;
  std::optional<infiniDevice_t> c_number;
  std::string_view alias = {};  // PyTorch's name, where it means no other device.
};

// In the order of Device::Type.
inline constexpr std::array kDevices = {
    DeviceRow{"cpu", INFINI_DEVICE_CPU},
    DeviceRow{"nvidia", INFINI_DEVICE_NVIDIA, "cuda"},
    DeviceRow{"cambricon", INFINI_DEVICE_CAMBRICON, "mlu"},
    DeviceRow{"ascend", INFINI_DEVICE_ASCEND, "npu"},
    DeviceRow{"metax", INFINI_DEVICE_METAX},
    DeviceRow{"moore", INFINI_DEVICE_MOORE, "musa"},
    DeviceRow{"iluvatar", INFINI_DEVICE_ILUVATAR},
    DeviceRow{"hygon", INFINI_DEVICE_HYGON},
    DeviceRow{"thead", INFINI_DEVICE_ALI},
    DeviceRow{"mars", std::nullopt},
    DeviceRow{"kunlun", INFINI_DEVICE_KUNLUN},
};
static_assert(kDevices.size() == static_cast<std::size_t>(rt::Device::Type::kCount));

}  // namespace infini
