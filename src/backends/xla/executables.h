#pragma once

#include <unordered_map>

#include "backends/xla/client.h"

namespace rushlight::xla {

/// The running totals behind `xla.stats()`.
inline int64_t executables_compiled = 0, executables_loaded = 0;

/// Compiles only what neither this process nor the caches have.
class Executables {
 public:
  explicit Executables(Client& client) : client_(client) {}

  Executable get(const std::string& stablehlo);

 private:
  Client& client_;
  std::unordered_map<std::string, std::weak_ptr<void>> loaded_;  // By their keys in the caches.
  size_t next_sweep_ = 0;
};

}  // namespace rushlight::xla
