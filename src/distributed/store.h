// The keys and values through which processes find each other. Its client is in the package.
#pragma once

#include "distributed/server.h"

namespace rushlight::distributed {

std::unique_ptr<Server> serve_store(const std::string& host, int port);

}  // namespace rushlight::distributed
