#include "distributed/server.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace rushlight::distributed {
namespace {

constexpr size_t kMostBufferedBytes = size_t{512} << 20;

void switch_on(const Socket& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

/// Strangers may not use up the program's file descriptors.
ptrdiff_t most_strangers() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<ptrdiff_t>(std::min<rlim_t>(limit.rlim_cur / 4, 4096));
}

}  // namespace

Server::Server(const std::string& host, int port, size_t most_request_bytes, Handler handler)
    : most_request_bytes_(most_request_bytes),
      handler_(std::move(handler)),
      bell_(eventfd(0, EFD_CLOEXEC)),
      owner_(getpid()) {
  Endpoint endpoint = Endpoint::resolve(host, port).front();
  listener_ = endpoint.open();
  switch_on(listener_, SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener_.get(), endpoint.get(), endpoint.size) != 0 || listen(listener_.get(), SOMAXCONN) != 0) {
    const int code = errno;
    fail("cannot listen on {}:{}: {}; {}", host, port, std::strerror(code),
         code == EADDRNOTAVAIL ? "give an address of this machine" : "choose another port");
  }
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&endpoint.address), &endpoint.size);
  port_ = ntohs(reinterpret_cast<const sockaddr_in&>(endpoint.address).sin_port);  // IPv6 has it there too.
  thread_ = std::make_unique<std::thread>([this] { serve(); });
}

Server::~Server() {
  if (getpid() != owner_) {
    std::ignore = thread_.release();  // A forked child has no such thread.
    return;
  }
  eventfd_write(bell_.get(), 1);
  thread_->join();
}

void Server::serve() {
  std::vector<pollfd> watched;
  while (true) {
    watched = {{bell_.get(), POLLIN}, {listener_.get(), POLLIN}};
    for (const Client& client : clients_)
      watched.push_back(
          {client.socket.get(), static_cast<int16_t>(client.answer.empty() ? POLLIN : POLLOUT)});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;
    auto event = watched.begin() + 2;
    for (auto client = clients_.begin(); client != clients_.end(); ++event)
      client = event->revents == 0 || attend(*client) ? std::next(client) : clients_.erase(client);
    if (watched[1].revents != 0) admit();
    shed_load();
  }
}

bool Server::attend(Client& client) try {
  if (client.answer.empty() && !client.socket.receive_some(client.request)) return false;
  while (true) {
    if (!client.answer.empty()) {
      if (!client.socket.send_some(client.answer, client.sent)) return false;
      if (client.sent < client.answer.size()) return true;
      std::string().swap(client.answer);
    }
    Message request;
    const Decoded decoded = decode_message(client.request, most_request_bytes_, request);
    if (decoded != Decoded::Whole) return decoded == Decoded::Partial;
    const std::optional<Message> answer = handler_(request);
    if (!answer) return false;
    client.answer = encode_message(*answer);
    client.sent = 0;
    client.is_known = true;
  }
} catch (const std::exception&) {
  return false;
}

void Server::admit() {
  Socket socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return std::this_thread::sleep_for(std::chrono::milliseconds(10));  // No descriptor is free.
  switch_on(socket, IPPROTO_TCP, TCP_NODELAY);
  clients_.push_back({std::move(socket)});
  if (std::ranges::count(clients_, false, &Client::is_known) > most_strangers())
    clients_.erase(std::ranges::find(clients_, false, &Client::is_known));
}

void Server::shed_load() {
  const auto bytes_of = [](const Client& client) { return client.request.size() + client.answer.size(); };
  size_t total = 0;
  for (const Client& client : clients_) total += bytes_of(client);
  while (total > kMostBufferedBytes) {
    const auto largest = std::ranges::max_element(clients_, {}, bytes_of);
    total -= bytes_of(*largest);
    clients_.erase(largest);
  }
}

}  // namespace rushlight::distributed
