#include "distributed/store.h"

#include <algorithm>
#include <map>
#include <span>

namespace rushlight::distributed {
namespace {

constexpr size_t kMostStoreRequestBytes = size_t{16} << 20, kMostStoredBytes = size_t{1} << 30;
constexpr size_t kBytesPerEntry = 128;

/// A request is a verb and its arguments. An answer is "ok" and its results, or "error" and the reason.
class Store {
 public:
  std::optional<Message> operator()(const Message& request) {
    const auto is = [&](std::string_view verb, size_t count) {
      return request.size() == count + 1 && request[0] == verb;
    };
    if (is("count", 0)) return Message{"ok", std::to_string(values_.size())};
    if (is("keys", 0)) return keys();
    if (is("set", 2)) return set(request[1], request[2]);
    if (is("append", 2)) return set(request[1], value_or(request[1], "") + request[2]);
    if (is("add", 2)) return add(request[1], request[2]);
    if (is("compare_set", 3)) return compare_set(request[1], request[2], request[3]);
    if (is("delete", 1)) return Message{"ok", erase(request[1]) ? "1" : "0"};
    if (is("get", 1))
      return values_.contains(request[1]) ? Message{"ok", values_[request[1]]} : Message{"ok"};
    if (request.empty() || request[0] != "check") return std::nullopt;
    const bool has_all = std::ranges::all_of(std::span(request).subspan(1),
                                             [&](const std::string& key) { return values_.contains(key); });
    return Message{"ok", has_all ? "1" : "0"};
  }

 private:
  std::string value_or(const std::string& key, const std::string& otherwise) const {
    const auto found = values_.find(key);
    return found == values_.end() ? otherwise : found->second;
  }

  Message keys() const {
    Message answer{"ok"};
    for (const auto& [key, value] : values_) answer.push_back(key);
    return answer;
  }

  bool erase(const std::string& key) {
    const auto entry = values_.extract(key);
    if (entry) bytes_ -= kBytesPerEntry + key.size() + entry.mapped().size();
    return !entry.empty();
  }

  Message set(const std::string& key, const std::string& value) {
    const size_t added = kBytesPerEntry + key.size() + value.size();
    if (value.size() > kMostStoreRequestBytes) return {"error", "a value may have 16 MiB at most"};
    if (bytes_ + added > kMostStoredBytes) return {"error", "the store is full, at 1 GiB; delete some keys"};
    erase(key);
    values_[key] = value;
    bytes_ += added;
    return {"ok"};
  }

  Message set_and_tell(const std::string& key, const std::string& value) {
    const Message answer = set(key, value);
    return answer[0] == "ok" ? Message{"ok", value} : answer;
  }

  Message add(const std::string& key, const std::string& amount) {
    const std::optional<int64_t> old = integer_of(value_or(key, "0")), added = integer_of(amount);
    int64_t sum = 0;
    if (!old || !added || __builtin_add_overflow(*old, *added, &sum))
      return {"error", "the value and the sum must be integers of 64 bits"};
    return set_and_tell(key, std::to_string(sum));
  }

  Message compare_set(const std::string& key, const std::string& expected, const std::string& desired) {
    return value_or(key, "") == expected ? set_and_tell(key, desired)
                                         : Message{"ok", value_or(key, expected)};
  }

  std::map<std::string, std::string> values_;
  size_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Server> serve_store(const std::string& host, int port) {
  return std::make_unique<Server>(host, port, kMostStoreRequestBytes, Store());
}

}  // namespace rushlight::distributed
