// Keeps what is slow to make: on the disk, then on a server if one is named, then with a job's other ranks.
#pragma once

#include <memory>

#include "runtime/cache/disk.h"
#include "runtime/cache/peers.h"

namespace rushlight::cache {

struct Caches {
  /// The contents for each key, where a cache has them.
  Found get(std::span<const std::string> keys);
  void put(std::span<const Item> items);

  DiskCache disk;
  RemoteCache remote;
  std::shared_ptr<Peers> peers;  // While this process is a rank.
};

/// The environment is read at the first call.
Caches& caches();

}  // namespace rushlight::cache
