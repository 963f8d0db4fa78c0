#include "distributed/ask.h"

#include <poll.h>

#include <algorithm>

#include "runtime/cache/entry.h"

namespace rushlight::distributed {
namespace {

struct Question {
  Socket socket;
  size_t sent = 0;
  std::string answer;

  /// Gives whether there is more to wait for.
  bool advance(const std::string& bytes, Reply& reply) {
    using enum Reply::State;
    errno = 0;
    const bool is_open = sent < bytes.size() ? socket.send_some(bytes, sent) : socket.receive_some(answer);
    if (!is_open) {
      // Only a refusal proves an end. A connection may also be dropped by a busy process.
      reply.state = errno == ECONNREFUSED ? Gone : sent == 0 && errno != ECONNRESET ? Unreachable : Stopped;
      return false;
    }
    const Decoded decoded = decode_message(answer, 2 * cache::kMostEntryBytes, reply.message);
    reply.state = decoded == Decoded::Whole ? Answered : Stopped;
    return decoded == Decoded::Partial;
  }
};

}  // namespace

std::vector<Reply> ask_all(std::span<const Endpoint> endpoints, const Message& question,
                           std::chrono::duration<double> patience) {
  using Clock = std::chrono::steady_clock;
  const std::string bytes = encode_message(question);
  std::vector<Reply> replies(endpoints.size());
  std::vector<Question> questions(endpoints.size());
  std::vector<pollfd> watched;
  for (const Endpoint& endpoint : endpoints) {
    const size_t index = watched.size();
    const int descriptor = (questions[index].socket = endpoint.open()).get();
    const bool has_begun = connect(descriptor, endpoint.get(), endpoint.size) == 0 || errno == EINPROGRESS;
    if (!has_begun && errno == ECONNREFUSED) replies[index].state = Reply::State::Gone;
    watched.push_back({has_begun ? descriptor : -1, POLLOUT});
  }
  auto deadline = Clock::now() + patience;
  while (std::ranges::any_of(watched, [](const pollfd& entry) { return entry.fd >= 0; })) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(watched.data(), watched.size(), static_cast<int>(std::max<int64_t>(left, 0))) == 0) break;
    for (size_t index = 0; index < watched.size(); ++index) {
      pollfd& entry = watched[index];
      if (entry.fd < 0 || entry.revents == 0) continue;
      if (!questions[index].advance(bytes, replies[index])) entry.fd = -1;
      if (!questions[index].answer.empty()) deadline = Clock::now() + patience;
      if (questions[index].sent == bytes.size()) entry.events = POLLIN;
    }
  }
  return replies;
}

}  // namespace rushlight::distributed
