// What a group asks of Gloo or NCCL. Gloo's side is a library of its own, so nothing here needs linking.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>

#include "base/collective.h"

namespace rushlight {
class Device;
}

namespace rushlight::distributed {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Transfer {
  Collective call;
  /// Equal on all ranks if their calls match. No data may pass between calls that differ in it.
  uint32_t fingerprint = 0;
  /// They are the same for a reduction, a broadcast, or one of a pair. A reduce-scatter's output and an
  /// all-gather's input are this rank's part of the other.
  std::byte *input = nullptr, *output = nullptr;
};

struct Outcome {
  int64_t source = 0;   // Of a receive.
  std::string failure;  // Empty for success.
  bool names_cause = false;
};

class Progress {
 public:
  virtual ~Progress() = default;
  /// Null if the transfer has not ended by then.
  virtual const Outcome* wait_for(Seconds patience) = 0;
};

class Engine {
 public:
  virtual ~Engine() = default;
  /// Where a transfer's memory must be.
  virtual Device* device() const = 0;
  /// Collectives run in the order of their starts. Nothing times out.
  virtual std::shared_ptr<Progress> start(Transfer transfer) = 0;
  /// Ends all transfers, and the connections.
  virtual void abort() = 0;
};

struct EngineSetup {
  int rank = 0;            // Within the group.
  std::vector<int> ranks;  // Its members, as the whole job numbers them.
  std::string address;     // This machine's, for the others to connect to.
  Seconds timeout{};
  std::function<void(const std::string& key, const std::string& value)> publish;
  std::function<std::string(const std::string& key)> fetch;  // It waits for the key.

  int size() const { return static_cast<int>(ranks.size()); }
};

/// What precedes a message between two ranks: its dtype and count.
constexpr int64_t label_of(DType dtype, int64_t count) { return count * 16 + static_cast<int64_t>(dtype); }

inline std::string wrong_label(int sender, int64_t sent, int receiver, int64_t expected) {
  const auto text = [](int64_t label) {
    return std::to_string(label / 16) + " " +
           std::string(name_of(static_cast<DType>(label % 16 % kDTypeCount)));
  };
  return "rank " + std::to_string(sender) + " sends " + text(sent) + " elements, but rank " +
         std::to_string(receiver) + " expects " + text(expected) + "; give both the same size and dtype";
}

/// Two ranks differ about a message.
struct Disagreement : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The one name that Gloo's library exports.
using OpenGloo = Engine*(const EngineSetup& setup);

}  // namespace rushlight::distributed
