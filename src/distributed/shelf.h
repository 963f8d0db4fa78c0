// The compiled kernels that a rank offers the others, and those that it has undertaken to compile.
#pragma once

#include <mutex>
#include <set>
#include <unordered_map>

#include "distributed/socket.h"
#include "runtime/cache/disk.h"
#include "runtime/cache/remote.h"

namespace rushlight::distributed {

class Shelf {
 public:
  static constexpr char kHas = 'h', kClaims = 'c', kLacks = '-';

  void put(std::span<const cache::Item> items);
  void set_claims(std::span<const std::string> keys);

  /// One field, with one of the three letters for each key.
  Message holdings(std::span<const std::string> keys);
  /// A field for each key, which is empty if it is missing.
  Message fetch(std::span<const std::string> keys);

 private:
  std::optional<std::string> find(const std::string& key);

  std::mutex mutex_;
  cache::DiskCache disk_;  // Its own, since the server's thread reads it.
  std::unordered_map<std::string, std::string> made_;
  size_t made_bytes_ = 0;
  std::set<std::string> claims_;
};

}  // namespace rushlight::distributed
