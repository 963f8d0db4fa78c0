#include "backends/cpu/routines/resources.h"

// Clang has this header only if its sanitizers are installed.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace rushlight::cpu {
namespace {

constexpr size_t kStackBytes = size_t{2} << 20;
constexpr int64_t kAlignment = 64;

/// Scopes nest, so their memory is a stack.
struct ScratchStack {
  Allocation memory{kStackBytes};
  size_t used = 0;

  ScratchStack() { ASAN_POISON_MEMORY_REGION(memory.data(), kStackBytes); }
};

thread_local ScratchStack scratch_stack;

}  // namespace

ScratchBytes::ScratchBytes(size_t bytes) {
  ScratchStack& stack = scratch_stack;
  if (bytes >= kStackBytes - stack.used) {
    oversized_ = Allocation(bytes);
    data_ = oversized_.data();
    return;
  }
  data_ = stack.memory.data() + stack.used;
  // The spare byte leaves a gap in which AddressSanitizer sees an overrun.
  stack.used += round_up(static_cast<int64_t>(bytes) + 1, kAlignment);
  ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
}

ScratchBytes::~ScratchBytes() {
  if (oversized_.data()) return;
  ScratchStack& stack = scratch_stack;
  const size_t start = static_cast<std::byte*>(data_) - stack.memory.data();
  ASAN_POISON_MEMORY_REGION(data_, stack.used - start);
  stack.used = start;
}

}  // namespace rushlight::cpu
