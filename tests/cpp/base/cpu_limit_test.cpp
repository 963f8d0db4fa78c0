#include "base/cpu_limit.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace rushlight {
namespace {

class CpuQuota : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  const std::filesystem::path root = testing::TempDir() + "rushlight-quota-" + std::to_string(getpid());
};

TEST_F(CpuQuota, IsAbsentWithoutALimit) {
  EXPECT_EQ(cpu_quota(root), std::nullopt);
  write("proc/self/cgroup", "1:cpu:/\n0::/\n");
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root), std::nullopt);
}

TEST_F(CpuQuota, TakesTheTightestAncestorAndRoundsUp) {
  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root), 3);
}

TEST_F(CpuQuota, ReadsVersionOneInsideAContainer) {
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/name-on-the-host\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root), 1);
}

}  // namespace
}  // namespace rushlight
