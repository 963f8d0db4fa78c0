#include "runtime/cache/cache.h"

namespace rushlight::cache {

Found Caches::get(std::span<const std::string> keys) {
  Found found;
  for (const std::string& key : keys) found.push_back(disk.get(key));
  const auto fill_from = [&](auto& source) {
    std::vector<std::string> missing;
    for (size_t index = 0; index < keys.size(); ++index) {
      if (!found[index]) missing.push_back(keys[index]);
    }
    Found fetched = source.get(missing);
    auto next = fetched.begin();
    for (size_t index = 0; index < keys.size(); ++index) {
      std::optional<std::string>& contents = found[index];
      if (contents) continue;
      contents = std::move(*next++);
      if (contents) disk.put(keys[index], *contents);
    }
  };
  fill_from(remote);
  if (peers) fill_from(*peers);
  return found;
}

void Caches::put(std::span<const Item> items) {
  for (const Item& item : items) disk.put(item.key, item.contents);
  if (peers) peers->put(items);
  remote.put(items);
}

Caches& caches() {
  static auto& instance = *new Caches;  // Never destroyed: tensors may outlive statics.
  return instance;
}

}  // namespace rushlight::cache
