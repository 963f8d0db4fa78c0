#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rushlight::io {

/// CRC-32C, which processors compute as fast as they read memory. It finds damage, not forgery.
uint32_t checksum(std::span<const std::byte> bytes);
/// The same with no special instruction.
uint32_t portable_checksum(std::span<const std::byte> bytes);

}  // namespace rushlight::io
