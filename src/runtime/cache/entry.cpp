#include "runtime/cache/entry.h"

#include <sodium.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/warning.h"

namespace rushlight::cache {
namespace {

constexpr std::string_view kFormatMark = "RLCACHE1";
using Digest = std::array<unsigned char, 32>;

/// Each part follows its length, in eight little-endian bytes.
Digest digest_of(std::initializer_list<std::string_view> parts, const Digest* secret = nullptr) {
  static const bool is_ready = sodium_init() >= 0;
  ensure(is_ready, "libsodium starts");
  Digest digest{};
  crypto_generichash_blake2b_state state;
  crypto_generichash_blake2b_init(&state, secret ? secret->data() : nullptr, secret ? secret->size() : 0,
                                  digest.size());
  for (const std::string_view part : parts) {
    std::array<unsigned char, 8> length{};
    for (size_t index = 0; index < length.size(); ++index) length[index] = part.size() >> 8 * index & 0xFF;
    crypto_generichash_blake2b_update(&state, length.data(), length.size());
    crypto_generichash_blake2b_update(&state, reinterpret_cast<const unsigned char*>(part.data()),
                                      part.size());
  }
  crypto_generichash_blake2b_final(&state, digest.data(), digest.size());
  return digest;
}

Digest tag_of(std::string_view key, std::string_view contents, std::string_view secret) {
  const Digest hashed_secret = digest_of({secret});
  return digest_of({key, contents}, secret.empty() ? nullptr : &hashed_secret);
}

}  // namespace

std::string key_of(std::initializer_list<std::string_view> parts) {
  const Digest digest = digest_of(parts);
  std::array<char, 2 * sizeof(Digest) + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), digest.data(), digest.size());
}

bool is_key(std::string_view text) {
  return text.size() == 2 * sizeof(Digest) && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string seal(std::string_view key, std::string_view contents, std::string_view secret) {
  const Digest tag = tag_of(key, contents, secret);
  return std::string(kFormatMark).append(tag.begin(), tag.end()).append(contents);
}

std::optional<std::string> unseal(std::string_view key, std::string_view entry, std::string_view secret) {
  if (!entry.starts_with(kFormatMark) || entry.size() < kFormatMark.size() + sizeof(Digest))
    return std::nullopt;
  const std::string_view contents = entry.substr(kFormatMark.size() + sizeof(Digest));
  const Digest tag = tag_of(key, contents, secret);
  if (sodium_memcmp(tag.data(), entry.data() + kFormatMark.size(), tag.size()) != 0) return std::nullopt;
  return std::string(contents);
}

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

void WarnsOnce::operator()(std::string_view message) {
  if (!std::exchange(has_warned_, true)) print_warning(message);
}

}  // namespace rushlight::cache
