// TCP sockets, and the messages that the store and the boards exchange over them.
#pragma once

#include <netdb.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace rushlight::distributed {

/// A file descriptor that does not block. A forked child loses it, so that it ends with this process.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor);
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// Sends what it can from `sent` on, and advances that. False if the connection has ended.
  bool send_some(const std::string& bytes, size_t& sent) const;
  /// Appends what has arrived. False if the connection has ended.
  bool receive_some(std::string& bytes) const;

 private:
  int descriptor_ = -1;
};

struct Endpoint {
  /// Throws if `host` has no address. Those of IPv4 come first.
  static std::vector<Endpoint> resolve(const std::string& host, int port);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }
  Socket open() const;

  sockaddr_storage address{};
  socklen_t size = 0;
};

/// On the wire: the mark, the number of bytes that follow, and each field after its length. Numbers are 32
/// bits, little-endian.
using Message = std::vector<std::string>;
inline constexpr std::string_view kMessageMark = "RLM1";

std::string encode_message(const Message& message);

enum class Decoded : uint8_t { Whole, Partial, Invalid };
/// Takes the first message off `bytes` if it is all there.
Decoded decode_message(std::string& bytes, size_t most_bytes, Message& message);

/// Empty unless all of `text` is a decimal integer.
std::optional<int64_t> integer_of(std::string_view text);

}  // namespace rushlight::distributed
