#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace infini::ops {

// The tightest CPU quota of this process's control groups and those above them, of either version,
// in cores and rounded up. Empty if there is none. `root` is the folder that holds proc and sys.
std::optional<int64_t> CgroupCores(const std::string& root);

}  // namespace infini::ops
