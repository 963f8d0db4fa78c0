// Loads an engine's library, and connects a group on it. Each throws what to install.
#pragma once

#include "distributed/engine.h"

namespace rushlight::distributed {

/// `path` is that of the package's own library for Gloo.
std::unique_ptr<Engine> open_gloo(const std::string& path, const EngineSetup& setup);
/// On an AMD GPU it is RCCL.
std::unique_ptr<Engine> open_nccl(Device& device, const EngineSetup& setup);
/// As NCCL writes it: 22104 is 2.21.4.
int nccl_version(bool is_cuda);

}  // namespace rushlight::distributed
