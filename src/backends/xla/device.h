#pragma once

#include "backends/xla/client.h"
#include "runtime/device.h"

namespace rushlight::xla {

/// The device lasts as long as the process.
Device& open_device(std::unique_ptr<Client> client, int index);

}  // namespace rushlight::xla
