#include "distributed/shelf.h"

namespace rushlight::distributed {

void Shelf::put(std::span<const cache::Item> items) {
  const std::lock_guard lock(mutex_);
  if (made_bytes_ > cache::kMostEntryBytes / 4) {
    made_.clear();
    made_bytes_ = 0;
  }
  for (const auto& [key, contents] : items) {
    made_[key] = contents;
    made_bytes_ += key.size() + contents.size();
  }
}

void Shelf::set_claims(std::span<const std::string> keys) {
  const std::lock_guard lock(mutex_);
  claims_ = {keys.begin(), keys.end()};
}

std::optional<std::string> Shelf::find(const std::string& key) {
  if (const auto found = made_.find(key); found != made_.end()) return found->second;
  return cache::is_key(key) ? disk_.get(key) : std::nullopt;
}

Message Shelf::holdings(std::span<const std::string> keys) {
  const std::lock_guard lock(mutex_);
  std::string letters;
  for (const std::string& key : keys) letters += find(key) ? kHas : claims_.contains(key) ? kClaims : kLacks;
  return {letters};
}

Message Shelf::fetch(std::span<const std::string> keys) {
  const std::lock_guard lock(mutex_);
  Message answer;
  size_t bytes = 0;
  for (const std::string& key : keys)
    bytes += answer.emplace_back(bytes > cache::kMostEntryBytes ? "" : find(key).value_or("")).size();
  return answer;
}

}  // namespace rushlight::distributed
