// Puts one question to several processes at once.
#pragma once

#include <chrono>
#include <span>

#include "distributed/socket.h"

namespace rushlight::distributed {

struct Reply {
  /// A stopped process's system still accepts connections, and an ended one's refuses them.
  enum class State : uint8_t { Answered, Gone, Stopped, Unreachable };

  State state = State::Unreachable;
  Message message;
};

/// Returns when all have answered or refused, or `patience` has passed since the last bytes arrived.
std::vector<Reply> ask_all(std::span<const Endpoint> endpoints, const Message& question,
                           std::chrono::duration<double> patience);

}  // namespace rushlight::distributed
