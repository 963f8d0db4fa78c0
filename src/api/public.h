#pragma once

#include "runtime/device.h"

namespace rushlight {

/// Opens a device by a name such as "cuda:0". Null is the CPU.
Device* device_named(std::string_view device, std::string_view caller);

}  // namespace rushlight
