#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>

namespace rushlight::cpu {

/// Thrown where the system allows no generated code, as opposed to having run out of something.
struct CodeRefused : std::system_error {
  using system_error::system_error;
};

/// Executable memory, into which code is packed. A chunk is unmapped once none of its code is in use.
///
/// Each chunk is mapped twice. The view that runs is never writable, so adding code does not disturb threads
/// that run its neighbours; the other is never executable, and can be written only during `add`.
class CodeMemory {
 public:
  static constexpr size_t kAlignment = 64;

  /// One thread at a time. The code stays for as long as the pointer does.
  std::shared_ptr<const uint8_t> add(std::span<const uint8_t> code);

  /// A forked child shares its parent's chunks, and must call this to leave their free space to the parent.
  void close_chunk();

 private:
  void open_chunk(size_t bytes);

  std::shared_ptr<uint8_t> runnable_;
  uint8_t* writable_ = nullptr;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace rushlight::cpu
