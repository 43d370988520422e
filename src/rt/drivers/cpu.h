#pragma once

#include <memory>

#include "infini/rt/driver.h"

namespace infini::rt {

std::shared_ptr<Driver> CpuDriver();

}  // namespace infini::rt
