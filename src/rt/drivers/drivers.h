// The built-in drivers. A vendor's says where its library may be, and is made from that library.
#pragma once

#include <memory>

#include "infini/rt/driver.h"
#include "rt/library.h"

namespace infini::rt {

struct DriverSource {
  LibrarySearch search;
  // Throws Error if the library lacks a function that is needed, or finds no device.
  std::shared_ptr<Driver> (*open)(Device::Type type, const Library& library);
};

template <typename VendorsDriver>
std::shared_ptr<Driver> OpenDriverOf(Device::Type type, const Library& library) {
  return std::make_shared<VendorsDriver>(type, library);
}

std::shared_ptr<Driver> MakeCpuDriver();
DriverSource AscendSource();
DriverSource CambriconSource();
DriverSource CudaLikeSource(Device::Type type);
DriverSource KunlunSource();

}  // namespace infini::rt
