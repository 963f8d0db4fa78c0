#include "distributed/socket.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>

#include "base/error.h"

namespace rushlight::distributed {
namespace {

constexpr size_t kLengthBytes = 4, kMostFields = 1 << 20;

struct OpenSockets {
  std::mutex mutex;
  std::set<int> descriptors;
};

OpenSockets& open_sockets() {
  static auto& instance = *new OpenSockets;
  [[maybe_unused]] static const int kHandler =
      pthread_atfork([] { instance.mutex.lock(); }, [] { instance.mutex.unlock(); },
                     [] {
                       // The numbers stay taken, since their owners will close them.
                       const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
                       for (const int descriptor : instance.descriptors) dup3(nothing, descriptor, O_CLOEXEC);
                       close(nothing);
                       instance.mutex.unlock();
                     });
  return instance;
}

bool may_go_on() { return errno == EAGAIN || errno == EINTR; }

void append_length(std::string& bytes, size_t length) {
  for (size_t place = 0; place < kLengthBytes; ++place)
    bytes.push_back(static_cast<char>(length >> (8 * place)));
}

size_t length_at(std::string_view bytes) {
  size_t length = 0;
  for (size_t place = 0; place < kLengthBytes; ++place)
    length |= size_t{static_cast<uint8_t>(bytes[place])} << (8 * place);
  return length;
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const std::lock_guard lock(open_sockets().mutex);
  if (descriptor >= 0) open_sockets().descriptors.insert(descriptor);
}

Socket::~Socket() {
  if (descriptor_ < 0) return;
  const std::lock_guard lock(open_sockets().mutex);
  open_sockets().descriptors.erase(descriptor_);
  close(descriptor_);
}

bool Socket::send_some(const std::string& bytes, size_t& sent) const {
  const ssize_t moved = send(descriptor_, bytes.data() + sent, bytes.size() - sent, MSG_NOSIGNAL);
  sent += std::max<ssize_t>(moved, 0);
  return moved >= 0 || may_go_on();
}

bool Socket::receive_some(std::string& bytes) const {
  char piece[1 << 16];
  const ssize_t moved = recv(descriptor_, piece, sizeof(piece), 0);
  bytes.append(piece, std::max<ssize_t>(moved, 0));
  return moved > 0 || (moved < 0 && may_go_on());
}

std::vector<Endpoint> Endpoint::resolve(const std::string& host, int port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first))
    fail("cannot find the address of '{}': {}", host, gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Endpoint> found;
  for (const addrinfo* next = first; next; next = next->ai_next) {
    Endpoint& endpoint = *found.emplace(next->ai_family == AF_INET ? found.begin() : found.end());
    endpoint.size = next->ai_addrlen;
    std::memcpy(&endpoint.address, next->ai_addr, endpoint.size);
  }
  return found;
}

Socket Endpoint::open() const {
  return Socket(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

std::string encode_message(const Message& message) {
  size_t length = 0;
  for (const std::string& field : message) length += kLengthBytes + field.size();
  std::string bytes(kMessageMark);
  append_length(bytes, length);
  for (const std::string& field : message) {
    append_length(bytes, field.size());
    bytes += field;
  }
  return bytes;
}

Decoded decode_message(std::string& bytes, size_t most_bytes, Message& message) {
  const std::string_view all = bytes;
  const size_t header = kMessageMark.size() + kLengthBytes;
  if (!kMessageMark.starts_with(all.substr(0, kMessageMark.size()))) return Decoded::Invalid;
  if (all.size() < header) return Decoded::Partial;
  const size_t length = length_at(all.substr(kMessageMark.size()));
  if (length > most_bytes) return Decoded::Invalid;
  if (all.size() < header + length) return Decoded::Partial;
  message.clear();
  for (std::string_view rest = all.substr(header, length); !rest.empty();) {
    if (rest.size() < kLengthBytes || length_at(rest) > rest.size() - kLengthBytes ||
        message.size() == kMostFields)
      return Decoded::Invalid;
    rest.remove_prefix(kLengthBytes +
                       message.emplace_back(rest.substr(kLengthBytes, length_at(rest))).size());
  }
  bytes = bytes.substr(header + length);
  return Decoded::Whole;
}

std::optional<int64_t> integer_of(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace rushlight::distributed
