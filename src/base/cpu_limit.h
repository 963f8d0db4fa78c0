#pragma once

#include <filesystem>
#include <optional>

namespace rushlight {

/// The tightest CPU quota, in whole CPUs rounded up, among this process's control groups (version 1 or 2)
/// and their ancestors. `root` is the folder that holds `proc` and `sys`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// How many CPUs the affinity mask and the quota leave to this process; at least 1.
int usable_cpus();

}  // namespace rushlight
