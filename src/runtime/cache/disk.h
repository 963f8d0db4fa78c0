#pragma once

#include "runtime/cache/entry.h"

namespace rushlight::cache {

/// A folder with a file for each entry. Any number of processes may share it. Every failure is a miss.
class DiskCache {
 public:
  /// Takes its place and size from the environment.
  DiskCache();

  std::optional<std::string> get(const std::string& key);
  /// Gives whether it was stored.
  bool put(const std::string& key, std::string_view contents);
  /// Deletes the entries that were used longest ago, if it is over its size.
  void trim();

  /// Why nothing in the folder is read, or empty text.
  std::string obstacle() const;

  std::string folder;
  int64_t most_bytes = int64_t{1} << 30;  // With 0 it is off.

 private:
  bool is_usable();

  std::string bad_setting_;
  int64_t bytes_until_trim_ = 0;
  WarnsOnce warn_;
};

}  // namespace rushlight::cache
