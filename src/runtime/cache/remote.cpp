#include "runtime/cache/remote.h"

#ifndef RUSHLIGHT_WITHOUT_REDIS
#include <hiredis/hiredis.h>
#endif
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <cstring>
#include <future>
#include <thread>

#include "base/error.h"

namespace rushlight::cache {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kRestAfterFailure(30);
constexpr std::string_view kKeyPrefix = "rushlight:1:", kSecondsKept = "2592000";

#ifndef RUSHLIGHT_WITHOUT_REDIS
// A request may take this long, and a little more for each byte that has moved.
constexpr std::chrono::milliseconds kPatience(500);
constexpr std::chrono::nanoseconds kTimePerByte(200);

/// The system's resolver has no time limit, so it gets a thread that can be left behind.
std::vector<std::string> numeric_addresses(const std::string& host, Clock::time_point deadline) {
  std::packaged_task<std::vector<std::string>()> lookup([host] {
    std::vector<std::string> addresses;
    const addrinfo wanted{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return addresses;
    for (const addrinfo* next = found; next; next = next->ai_next) {
      std::array<char, NI_MAXHOST> text{};
      if (getnameinfo(next->ai_addr, next->ai_addrlen, text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0)
        addresses.emplace_back(text.data());
    }
    freeaddrinfo(found);
    return addresses;
  });
  auto addresses = lookup.get_future();
  std::thread(std::move(lookup)).detach();
  if (addresses.wait_until(deadline) != std::future_status::ready) fail("looking up its name takes too long");
  return addresses.get();
}

/// hiredis's own timeouts restart with each byte, and its writes can raise SIGPIPE, so we move the bytes.
class Connection {
 public:
  Connection(const std::string& host, int port) {
    std::string problem = "its name is unknown";
    for (const std::string& address : numeric_addresses(host, deadline_)) {
      context_.reset(redisConnectNonBlock(address.c_str(), port));
      if (!context_ || context_->err != 0) {
        problem = context_ ? context_->errstr : "out of memory";
        continue;
      }
      wait_until_ready(POLLOUT);
      int error = 0;
      socklen_t size = sizeof(error);
      getsockopt(context_->fd, SOL_SOCKET, SO_ERROR, &error, &size);
      if (error == 0) return;
      problem = std::strerror(error);
    }
    fail("{}", problem);
  }

  void send_command(const std::vector<std::string>& words) {
    std::vector<const char*> starts;
    std::vector<size_t> lengths;
    for (const std::string& word : words) {
      starts.push_back(word.data());
      lengths.push_back(word.size());
    }
    char* text = nullptr;
    const auto size =
        redisFormatCommandArgv(&text, static_cast<int>(words.size()), starts.data(), lengths.data());
    if (size < 0) fail("out of memory");
    const std::unique_ptr<char, void (*)(char*)> owner(text, redisFreeCommand);
    for (ssize_t done = 0; done < size;) {
      wait_until_ready(POLLOUT);
      done += count_moved(send(context_->fd, text + done, size - done, MSG_NOSIGNAL));
    }
  }

  std::optional<std::string> next_reply() {
    redisReader& reader = *context_->reader;
    void* parsed = nullptr;
    for (bool has_begun = false; !parsed;) {
      if (reader.pos < reader.len) {
        // An array would make hiredis allocate whatever its header claims.
        if (!std::exchange(has_begun, true) &&
            std::string_view("+-$").find(reader.buf[reader.pos]) == std::string_view::npos)
          fail("it does not answer as Redis does");
        if (redisReaderGetReply(&reader, &parsed) != REDIS_OK) fail("it does not answer as Redis does");
      }
      if (!parsed) receive(reader);
    }
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(parsed),
                                                             freeReplyObject);
    if (reply->type == REDIS_REPLY_NIL) return std::nullopt;
    std::string text(reply->str, reply->len);
    if (reply->type != REDIS_REPLY_ERROR) return text;
    std::erase_if(text, [](char letter) { return letter < ' ' || letter > '~'; });
    fail("it answers '{}'", text.substr(0, 120));
  }

 private:
  void receive(redisReader& reader) {
    std::array<char, 65536> bytes;
    wait_until_ready(POLLIN);
    const ssize_t count = count_moved(recv(context_->fd, bytes.data(), bytes.size(), 0));
    if ((received_ += count) > kMostEntryBytes) fail("its answer is too long");
    redisReaderFeed(&reader, bytes.data(), count);
  }

  void wait_until_ready(short events) const {
    for (pollfd watched{context_->fd, events, 0};;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
      if (left <= 0) fail("it is too slow");
      if (poll(&watched, 1, static_cast<int>(left)) > 0) return;
    }
  }

  ssize_t count_moved(ssize_t result) {
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (result <= 0) fail("{}", result == 0 ? "it closed the connection" : std::strerror(errno));
    deadline_ = std::min(deadline_ + result * kTimePerByte, Clock::now() + 4 * kPatience);
    return result;
  }

  Clock::time_point deadline_ = Clock::now() + kPatience;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_{nullptr, redisFree};
  size_t received_ = 0;
};
#endif

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t index = 0; index < text.size(); ++index) {
    const char* const digits = text.data() + index + 1;
    uint8_t code = 0;
    const bool is_escape = text[index] == '%' && index + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    decoded.push_back(is_escape ? static_cast<char>(code) : text[index]);
    index += is_escape ? 2 : 0;
  }
  return decoded;
}

bool is_number_below(const std::string& text, int limit) {
  return !text.empty() && text.size() < 9 && text.find_first_not_of("0123456789") == text.npos &&
         std::stoi(text) < limit;
}

}  // namespace

RemoteCache::RemoteCache() : secret_(setting("RUSHLIGHT_REMOTE_CACHE_KEY")) {
  if (const std::string url = setting("RUSHLIGHT_REMOTE_CACHE"); !url.empty()) parse_address(url);
}

void RemoteCache::parse_address(std::string_view url) {
  constexpr std::string_view kScheme = "redis://";
  // The message never repeats the setting, which may hold a password.
  bad_setting_ = "RUSHLIGHT_REMOTE_CACHE must have the form redis://[[user]:password@]host[:port][/database]";
  if (url.starts_with("rediss://"))
    bad_setting_ = "Rushlight lacks Redis over TLS; use redis:// through a tunnel";
  if (!url.starts_with(kScheme)) return;
  url.remove_prefix(kScheme.size());
  Address parsed{.port = "6379", .database = "0"};
  if (const size_t at = url.rfind('@'); at != url.npos) {
    const std::string_view login = url.substr(0, at);
    const size_t colon = login.find(':');
    if (colon != login.npos) parsed.user = percent_decoded(login.substr(0, colon));
    parsed.password = percent_decoded(colon == login.npos ? login : login.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  if (const size_t slash = url.find('/'); slash != url.npos) {
    if (slash + 1 < url.size()) parsed.database = url.substr(slash + 1);
    url = url.substr(0, slash);
  }
  if (const size_t colon = url.rfind(':'); colon != url.npos && !url.ends_with(']')) {
    parsed.port = url.substr(colon + 1);
    url = url.substr(0, colon);
  }
  parsed.host = url.starts_with('[') && url.ends_with(']') ? url.substr(1, url.size() - 2) : url;
  if (parsed.host.empty() || !is_number_below(parsed.port, 65536) || !is_number_below(parsed.database, 65536))
    return;
  address_ = std::move(parsed);
  bad_setting_.clear();
}

std::string RemoteCache::shown_address() const {
  if (address_.host.empty()) return {};
  const std::string& host = address_.host;
  return fmt::format("redis://{}:{}/{}", host.find(':') == host.npos ? host : "[" + host + "]", address_.port,
                     address_.database);
}

Found RemoteCache::exchange([[maybe_unused]] std::vector<Command> commands) const {
#ifdef RUSHLIGHT_WITHOUT_REDIS
  fail("this build has RUSHLIGHT_REDIS off");
#else
  if (!bad_setting_.empty()) fail("{}", bad_setting_);
  // Requests are rare, and a connection of its own survives forks and restarts.
  Connection connection(address_.host, std::stoi(address_.port));
  const auto ask = [&](const Command& command) {
    connection.send_command(command);
    connection.next_reply();
  };
  if (!address_.password.empty())
    ask(address_.user.empty() ? Command{"AUTH", address_.password}
                              : Command{"AUTH", address_.user, address_.password});
  if (address_.database != "0") ask({"SELECT", address_.database});
  for (const Command& command : commands) connection.send_command(command);
  Found replies;
  while (replies.size() < commands.size()) replies.push_back(connection.next_reply());
  return replies;
#endif
}

Found RemoteCache::try_exchange(std::vector<Command> commands) {
  if (!is_configured() || commands.empty() || Clock::now() < next_try_) return {};
  try {
    return exchange(std::move(commands));
  } catch (const Error& error) {
    next_try_ = Clock::now() + kRestAfterFailure;
    warn_(fmt::format("the remote cache {}cannot be used: {}; kernels will be compiled here",
                      address_.host.empty() ? "" : shown_address() + " ", error.what()));
    return {};
  }
}

Found RemoteCache::get(std::span<const std::string> keys) {
  std::vector<Command> commands;
  for (const std::string& key : keys) commands.push_back({"GET", std::string(kKeyPrefix) + key});
  Found found = try_exchange(std::move(commands));
  found.resize(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) {
    std::optional<std::string>& entry = found[index];
    if (!entry) continue;
    entry = unseal(keys[index], *entry, secret_);
    if (entry) continue;
    warn_(
        fmt::format("an entry of the remote cache {} is damaged, or was stored with another "
                    "RUSHLIGHT_REMOTE_CACHE_KEY; it "
                    "will be made again",
                    shown_address()));
  }
  return found;
}

void RemoteCache::put(std::span<const Item> items) {
  if (!is_configured()) return;
  std::vector<Command> commands;
  for (const auto& [key, contents] : items) {
    commands.push_back({"SET", std::string(kKeyPrefix) + key, seal(key, contents, secret_), "EX",
                        std::string(kSecondsKept)});
  }
  try_exchange(std::move(commands));
}

std::string RemoteCache::obstacle() {
  try {
    exchange({{"GET", std::string(kKeyPrefix)}});
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace rushlight::cache
