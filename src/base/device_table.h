// The one list of devices. CMake reads each row's name and driver from here.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "infini/rt/device.h"
#include "infinicore.h"

namespace infini {

struct DeviceRow {
  std::string_view name;
  std::string_view driver;  // Its file in src/rt/drivers.
  std::optional<infiniDevice_t> c_number;
  // Where several share one, it is also a name for the first of them here.
  std::string_view torch_name;
};

// In the order of Device::Type.
inline constexpr std::array kDevices = {
    DeviceRow{"cpu", "cpu", INFINI_DEVICE_CPU, "cpu"},
    DeviceRow{"nvidia", "cuda_like", INFINI_DEVICE_NVIDIA, "cuda"},
    DeviceRow{"cambricon", "cambricon", INFINI_DEVICE_CAMBRICON, "mlu"},
    DeviceRow{"ascend", "ascend", INFINI_DEVICE_ASCEND, "npu"},
    DeviceRow{"metax", "cuda_like", INFINI_DEVICE_METAX, "cuda"},
    DeviceRow{"moore", "cuda_like", INFINI_DEVICE_MOORE, "musa"},
    DeviceRow{"iluvatar", "cuda_like", INFINI_DEVICE_ILUVATAR, "cuda"},
    DeviceRow{"hygon", "cuda_like", INFINI_DEVICE_HYGON, "cuda"},
    DeviceRow{"thead", "cuda_like", INFINI_DEVICE_ALI, "cuda"},
    DeviceRow{"mars", "cuda_like", std::nullopt, "cuda"},
    DeviceRow{"kunlun", "kunlun", INFINI_DEVICE_KUNLUN, "cuda"},
};
static_assert(kDevices.size() == static_cast<std::size_t>(rt::Device::Type::kCount));

}  // namespace infini
