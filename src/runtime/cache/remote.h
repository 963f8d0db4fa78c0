#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "runtime/cache/entry.h"

namespace rushlight::cache {

using Found = std::vector<std::optional<std::string>>;

struct Item {
  std::string key, contents;
};

/// A Redis server that machines share. Each request has a deadline, and every failure is a miss.
class RemoteCache {
 public:
  /// Takes its address and secret from the environment.
  RemoteCache();

  Found get(std::span<const std::string> keys);
  void put(std::span<const Item> items);
  /// Asks the server, and gives why it cannot be used, or empty text.
  std::string obstacle();

  bool is_configured() const { return !address_.host.empty() || !bad_setting_.empty(); }
  bool is_authenticated() const { return !secret_.empty(); }
  /// Without the password.
  std::string shown_address() const;

 private:
  using Command = std::vector<std::string>;
  struct Address {
    std::string host, port, user, password, database;
  };

  void parse_address(std::string_view url);
  /// Throws if the server fails.
  Found exchange(std::vector<Command> commands) const;
  /// Gives nothing if the server fails now, or has lately.
  Found try_exchange(std::vector<Command> commands);

  Address address_;
  std::string secret_, bad_setting_;
  std::chrono::steady_clock::time_point next_try_;
  WarnsOnce warn_;
};

}  // namespace rushlight::cache
