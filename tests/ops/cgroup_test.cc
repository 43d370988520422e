#include "ops/host/cgroup.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace infini::ops {
namespace {

// A mock of /proc and /sys.
class Cgroup : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Append(const std::string& file, const std::string& line) const {
    const std::filesystem::path path = root_ + file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::app) << line << '\n';
  }

  void MountV1(const std::string& controllers, const std::string& top_group) const {
    Append("/proc/self/mountinfo", "33 25 0:28 " + top_group + " /sys/fs/cgroup/" + controllers +
                                       " rw,nosuid shared:14 - cgroup cgroup rw," + controllers);
  }

  void LimitV1(const std::string& group, int microseconds) const {
    const std::string folder = "/sys/fs/cgroup/cpu,cpuacct" + group;
    Append(folder + "/cpu.cfs_quota_us", std::to_string(microseconds));
    Append(folder + "/cpu.cfs_period_us", "100000");
  }

  std::optional<int64_t> Cores() const { return CgroupCores(root_); }

 private:
  std::string root_ = testing::TempDir() + "cgroupXXXXXX";
};

TEST_F(Cgroup, V1TakesTheTightestQuotaOfTheOwnGroupAndItsAncestors) {
  MountV1("cpuset", "/");
  MountV1("cpu,cpuacct", "/");
  Append("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/jobs/a:1/step\n0::/");
  LimitV1("", -1);
  LimitV1("/other", 100'000);
  EXPECT_EQ(Cores(), std::nullopt);
  LimitV1("/jobs/a:1/step", 550'000);
  EXPECT_EQ(Cores(), 6);
  LimitV1("/jobs", 300'000);
  EXPECT_EQ(Cores(), 3);
}

TEST_F(Cgroup, V1FindsTheOwnGroupWhereAContainerMountsOnlyItsPart) {
  MountV1("cpu,cpuacct", R"(/docker/my\134x2djob)");
  Append("/proc/self/cgroup", R"(4:cpu,cpuacct:/docker/my\x2djob/worker)");
  LimitV1("", 800'000);
  EXPECT_EQ(Cores(), 8);
  LimitV1("/worker", 200'000);
  EXPECT_EQ(Cores(), 2);
}

TEST_F(Cgroup, TheQuotaOfAMountThatLacksTheOwnGroupDoesNotCount) {
  MountV1("cpu,cpuacct", "/docker/other");
  Append("/proc/self/cgroup", "4:cpu,cpuacct:/docker/own");
  LimitV1("", 100'000);
  EXPECT_EQ(Cores(), std::nullopt);
}

TEST_F(Cgroup, V2TakesTheTightestQuotaOfTheOwnGroupAndItsAncestors) {
  EXPECT_EQ(Cores(), std::nullopt);
  Append("/proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw");
  Append("/proc/self/cgroup", "0::/pods/one");
  Append("/sys/fs/cgroup/pods/one/cpu.max", "max 100000");
  EXPECT_EQ(Cores(), std::nullopt);
  Append("/sys/fs/cgroup/pods/cpu.max", "350000 100000");
  EXPECT_EQ(Cores(), 4);
  Append("/sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(Cores(), 1);
}

}  // namespace
}  // namespace infini::ops
