// What the caches ask of the other processes of a job.
#pragma once

#include "runtime/cache/remote.h"

namespace rushlight::cache {

class Peers {
 public:
  virtual ~Peers() = default;
  virtual Found get(std::span<const std::string> keys) = 0;
  virtual void put(std::span<const Item> items) = 0;
  /// Those of `keys` that this process is to make, because no other has them or is making them. It waits
  /// until there is one of those, or one can be fetched. They are this process's until `release`.
  virtual std::vector<std::string> claim(std::span<const std::string> keys) = 0;
  virtual void release() noexcept = 0;
};

}  // namespace rushlight::cache
