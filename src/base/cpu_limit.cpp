#include "base/cpu_limit.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <string>
#include <thread>

namespace rushlight {
namespace {

using std::filesystem::path;

/// An unlimited group holds "max" in version 2 and -1 in version 1.
std::optional<int> quota_of_group(const path& group) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

int cpus_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // One set stops at 1,024 CPUs.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) return CPU_COUNT_S(sizeof(mask), mask.data());
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<int> cpu_quota(const path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, name;
       getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, name);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const path mount = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container may see its own group at the mount point, under the name that the host gives it.
    for (path group = path(name).relative_path();; group = group.parent_path()) {
      const std::optional<int> quota = quota_of_group(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

int usable_cpus() { return std::max(1, std::min(cpus_in_affinity_mask(), cpu_quota().value_or(INT_MAX))); }

}  // namespace rushlight
