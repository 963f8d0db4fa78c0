// What the caches hold: a format mark, a tag, and the contents. The tag is BLAKE2b-256 of the entry's key and
// contents, keyed with the secret if there is one.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace rushlight::cache {

inline constexpr size_t kMostEntryBytes = size_t{256} << 20;

/// 64 hexadecimal digits that stand for these parts.
std::string key_of(std::initializer_list<std::string_view> parts);
bool is_key(std::string_view text);

std::string seal(std::string_view key, std::string_view contents, std::string_view secret = {});
/// The contents, unless the entry is damaged or was sealed for another key or secret.
std::optional<std::string> unseal(std::string_view key, std::string_view entry, std::string_view secret = {});

/// An environment variable, or empty text.
std::string setting(const char* name);

/// Prints the first message that it is given, and no other.
class WarnsOnce {
 public:
  void operator()(std::string_view message);

 private:
  bool has_warned_ = false;
};

}  // namespace rushlight::cache
