#include "backends/gpu/devices.h"

#include <fmt/format.h>

#include <array>

namespace rushlight::gpu {

#ifdef RUSHLIGHT_WITHOUT_OPENCL
void open_opencl_platform(Platform&) { fail("This build has RUSHLIGHT_OPENCL off"); }
#endif

std::vector<std::string>& extra_library_folders() {
  static auto& folders = *new std::vector<std::string>;
  return folders;
}

const Platform& platform_of(DeviceKind kind) {
  // Never destroyed: tensors may outlive statics, and drivers may already have shut down by then.
  static auto& platforms = *new std::array<std::optional<Platform>, std::size(kDeviceKindNames)>;
  std::optional<Platform>& known = platforms[static_cast<int>(kind)];
  if (known) return *known;
  Platform& platform = known.emplace();
  const auto attempt = [&](const auto& open) {
    try {
      Device::require_own_process();
      if (platform.devices.empty()) open();
    } catch (const Error& error) {
      platform.problems.emplace_back(error.what());
    }
  };
  if (kind == DeviceKind::OpenCl) attempt([&] { open_opencl_platform(platform); });
  if (kind == DeviceKind::Xla)
    platform.problems.emplace_back("It runs through Python's jaxlib, not from C++");
  if (kind == DeviceKind::Cuda) {
    for (const Dialect dialect : {Dialect::Cuda, Dialect::Hip})
      attempt([&] { open_vendor_platform(dialect, platform); });
    if (!platform.devices.empty()) platform.problems.clear();
  }
  return platform;
}

Gpu& open_gpu(DeviceKind kind, int index) {
  const Platform& platform = platform_of(kind);
  const std::string_view name = kDeviceKindNames[static_cast<int>(kind)];
  if (platform.devices.empty())
    fail("the device '{}' is not available; use 'cpu'. {}", name,
         fmt::format("{}", fmt::join(platform.problems, ". ")));
  if (index < 0 || index >= std::ssize(platform.devices))
    fail("invalid device ordinal: there is no '{}:{}', since this machine has {} such devices", name, index,
         platform.devices.size());
  Gpu& gpu = *platform.devices[index];
  gpu.stream(0);
  return gpu;
}

}  // namespace rushlight::gpu
