#pragma once

#include "compiler/plan.h"
#include "runtime/device.h"

namespace rushlight::gpu {

/// Runs one of the CPU's factorizations on copies of operands that are on `device`.
std::unique_ptr<Launchable> make_host_launch(Device& device, const RoutineCall& call);

}  // namespace rushlight::gpu
