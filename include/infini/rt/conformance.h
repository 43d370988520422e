#pragma once

#include <string>
#include <vector>

#include "infini/export.h"
#include "infini/rt/device.h"

namespace infini::rt {

struct CheckResult {
  enum class Outcome { kPassed, kFailed, kNotSupported };

  std::string name;
  Outcome outcome;
  std::string detail;  // What went wrong.
};

// Tries the runtime's contract on a device. Throws Error if the device is absent.
INFINI_API std::vector<CheckResult> CheckRuntime(Device device);

}  // namespace infini::rt
