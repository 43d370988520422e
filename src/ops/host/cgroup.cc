#include "ops/host/cgroup.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/arithmetic.h"

namespace infini::ops {
namespace {

enum class CgroupVersion { kV1, kV2 };

// A hierarchy that can limit CPU time. In a container, only a part of it may be mounted.
struct CgroupMount {
  CgroupVersion version;
  std::filesystem::path top_group;
  std::filesystem::path folder;
};

bool ListsCpuController(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

// mountinfo writes a blank or a backslash as a backslash and three octal digits.
std::string UnescapeMountField(std::string field) {
  for (size_t at = field.find('\\'); at != std::string::npos && at + 4 <= field.size();
       at = field.find('\\', at + 1)) {
    int code = 0;
    std::from_chars(field.data() + at + 1, field.data() + at + 4, code, 8);
    field.replace(at, 4, 1, static_cast<char>(code));
  }
  return field;
}

// A line is "id parent device top_group folder options... - type source controllers".
std::vector<CgroupMount> ReadCgroupMounts(const std::filesystem::path& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string top_group;
    std::string folder;
    fields >> skipped >> skipped >> skipped >> top_group >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    std::string type;
    std::string controllers;
    fields >> type >> skipped >> controllers;
    const bool is_v1 = type == "cgroup" && ListsCpuController(controllers);
    if (!is_v1 && type != "cgroup2") continue;
    mounts.push_back({is_v1 ? CgroupVersion::kV1 : CgroupVersion::kV2,
                      UnescapeMountField(top_group),
                      root / std::filesystem::path(UnescapeMountField(folder)).relative_path()});
  }
  return mounts;
}

// A line is "id:controllers:group", with no controllers for version 2.
std::filesystem::path ReadOwnGroup(const std::filesystem::path& root, CgroupVersion version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    if (version == CgroupVersion::kV1 ? ListsCpuController(controllers) : controllers.empty())
      return group;
  }
  return {};
}

std::optional<int64_t> ReadQuotaCores(const std::filesystem::path& folder, CgroupVersion version) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version == CgroupVersion::kV1) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return CeilDivide(quota, period);
}

}  // namespace

std::optional<int64_t> CgroupCores(const std::string& root) {
  std::optional<int64_t> least;
  for (const CgroupMount& mount : ReadCgroupMounts(root)) {
    std::filesystem::path group =
        ReadOwnGroup(root, mount.version).lexically_relative(mount.top_group);
    // The mount shows other groups, whose quotas are not this process's.
    if (group.empty() || *group.begin() == "..") continue;
    for (;; group = group.parent_path()) {
      if (const std::optional<int64_t> cores = ReadQuotaCores(mount.folder / group, mount.version))
        least = std::min(*cores, least.value_or(*cores));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace infini::ops
