// The file around the graph. All numbers are little-endian.
//
// | Bytes | Hold                                                                       |
// |-------|----------------------------------------------------------------------------|
// | 8     | 0x89, "RUSH", 0x0D 0x0A 0x1A                                               |
// | 4     | The format's version. These 12 bytes mean the same in every version        |
// | 4     | The checksum of all from here to the weights                               |
// | 8, 8  | The lengths of the graph and of the weights                                |
// | any   | The graph, then zeros up to a multiple of 64                               |
// | any   | The weights, as they lie in memory                                         |
// | 4 n   | The checksum of each MiB of them                                           |
#pragma once

#include <functional>

#include "io/contents.h"

namespace rushlight::io {

inline constexpr uint32_t kFormatVersion = 1;

/// A file's graph, not yet verified, and its weights, which do lie within their bytes.
struct Unpacked {
  Contents contents;
  Allocation weights;
};

// These throw BadFile.
Unpacked read_file(const std::string& path);
Unpacked read_memory(std::span<const std::byte> bytes);

/// Takes a file, piece by piece.
using Sink = std::function<void(std::span<const std::byte>)>;
/// `weights` has the bytes of each of the graph's.
void write_file(const Contents& contents, std::span<const std::byte* const> weights, const Sink& sink);

}  // namespace rushlight::io
