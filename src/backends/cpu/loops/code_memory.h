#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rushlight::cpu {

/// Executable memory, into which code is packed for the life of the process.
///
/// Each chunk is mapped twice. The view that runs is never writable, so adding code does not disturb threads
/// that run its neighbours; the other is never executable, and can be written only during `add`.
class CodeMemory {
 public:
  static constexpr size_t kAlignment = 64;

  /// One thread at a time.
  const uint8_t* add(std::span<const uint8_t> code);

  /// A forked child shares its parent's chunks, and must call this to leave their free space to the parent.
  void close_chunk();

 private:
  void open_chunk(size_t bytes);

  uint8_t* runnable_ = nullptr;
  uint8_t* writable_ = nullptr;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace rushlight::cpu
