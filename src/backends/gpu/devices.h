// Finds the GPUs. Nothing is loaded until a kind of device is first asked for.
#pragma once

#include "backends/gpu/gpu.h"

namespace rushlight::gpu {

struct Platform {
  std::string vendor;  // "cuda", "hip" or "opencl", once its driver has loaded.
  std::string version;
  std::vector<Gpu*> devices;
  std::vector<std::string> problems;  // Why there are none, or why one is left out; each with its mend.
  /// What was loaded: a role such as "compiler", and a description.
  std::vector<std::pair<std::string, std::string>> libraries;
};

const Platform& platform_of(DeviceKind kind);
/// Throws an error that says what to install.
Gpu& open_gpu(DeviceKind kind, int index);

/// Folders to search for the vendors' libraries after the system's, such as those of Python packages.
std::vector<std::string>& extra_library_folders();

/// Compiles for a GPU that need not be present. An architecture is as in "sm_90" or "gfx906".
std::string compile_for(Dialect dialect, const std::string& source, const std::string& architecture);

// Each fills in the platform, or throws why it cannot.

void open_vendor_platform(Dialect dialect, Platform& platform);
void open_opencl_platform(Platform& platform);

}  // namespace rushlight::gpu
