#include "runtime/cache/cache.h"

namespace rushlight::cache {

Found Caches::get(std::span<const std::string> keys) {
  Found found;
  std::vector<std::string> missing;
  for (const std::string& key : keys) {
    if (!found.emplace_back(disk.get(key))) missing.push_back(key);
  }
  Found fetched = remote.get(missing);
  auto next = fetched.begin();
  for (size_t index = 0; index < keys.size(); ++index) {
    std::optional<std::string>& contents = found[index];
    if (contents) continue;
    contents = std::move(*next++);
    if (contents) disk.put(keys[index], *contents);
  }
  return found;
}

void Caches::put(std::span<const Item> items) {
  for (const Item& item : items) disk.put(item.key, item.contents);
  remote.put(items);
}

Caches& caches() {
  static auto& instance = *new Caches;  // Never destroyed: tensors may outlive statics.
  return instance;
}

}  // namespace rushlight::cache
