#include "io/checksum.h"

#include <array>
#include <cstring>

namespace rushlight::io {
namespace {

constexpr auto kRemainders = [] {
  constexpr uint32_t kReversedPolynomial = 0x82F63B78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * kReversedPolynomial;
  }
  return table;
}();

uint32_t add_bytes(uint32_t remainder, std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes)
    remainder = kRemainders[(remainder ^ static_cast<uint32_t>(byte)) & 0xFF] ^ remainder >> 8;
  return remainder;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t checksum_by_words(std::span<const std::byte> bytes) {
  uint64_t remainder = UINT32_MAX;
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes = bytes.subspan(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    remainder = __builtin_ia32_crc32di(remainder, word);
  }
  return ~add_bytes(static_cast<uint32_t>(remainder), bytes);
}
#endif

}  // namespace

uint32_t portable_checksum(std::span<const std::byte> bytes) { return ~add_bytes(UINT32_MAX, bytes); }

uint32_t checksum(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return checksum_by_words(bytes);
#endif
  return portable_checksum(bytes);
}

}  // namespace rushlight::io
