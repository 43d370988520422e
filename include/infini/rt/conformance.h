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

INFINI_API std::vector<std::string> ListRuntimeChecks();

// Tries the runtime's contract on a device: one check, or all if no name is given. One check also
// uses the next device of the type. Throws Error if the device is absent.
INFINI_API std::vector<CheckResult> CheckRuntime(Device device, const std::string& name = "");

}  // namespace infini::rt
