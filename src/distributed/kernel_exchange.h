// Lets one rank compile a kernel that several need, and the rest fetch it.
#pragma once

#include "distributed/vigil.h"
#include "runtime/cache/peers.h"

namespace rushlight::distributed {

/// Without `shares`, each rank compiles for itself. No rank waits for another longer than `grace`.
std::shared_ptr<cache::Peers> make_kernel_exchange(std::shared_ptr<Board> board, bool shares, Seconds grace,
                                                   Pause pause);

}  // namespace rushlight::distributed
