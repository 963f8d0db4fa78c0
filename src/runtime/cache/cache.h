// Keeps what is slow to make: on the disk, and behind that on a server if one is named.
#pragma once

#include "runtime/cache/disk.h"
#include "runtime/cache/remote.h"

namespace rushlight::cache {

struct Caches {
  /// The contents for each key, where a cache has them.
  Found get(std::span<const std::string> keys);
  void put(std::span<const Item> items);

  DiskCache disk;
  RemoteCache remote;
};

/// The environment is read at the first call.
Caches& caches();

}  // namespace rushlight::cache
