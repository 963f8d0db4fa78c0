// Answers messages on a thread of its own, so that it goes on while the program compiles or waits.
#pragma once

#include <sys/types.h>

#include <functional>
#include <list>
#include <memory>
#include <thread>

#include "distributed/socket.h"

namespace rushlight::distributed {

class Server {
 public:
  /// Giving no answer, or throwing, drops the connection.
  using Handler = std::function<std::optional<Message>(const Message&)>;

  /// Listens on this address alone. With port 0 the system chooses one.
  Server(const std::string& host, int port, size_t most_request_bytes, Handler handler);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  int port() const { return port_; }

 private:
  struct Client {
    Socket socket;
    std::string request, answer;
    size_t sent = 0;
    bool is_known = false;  // It has made a valid request.
  };

  void serve();
  bool attend(Client& client);
  void admit();
  void shed_load();

  const size_t most_request_bytes_;
  const Handler handler_;
  Socket listener_, bell_;
  int port_ = 0;
  pid_t owner_;
  std::list<Client> clients_;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace rushlight::distributed
