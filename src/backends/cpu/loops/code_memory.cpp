#include "backends/cpu/loops/code_memory.h"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace rushlight::cpu {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

[[noreturn]] void refused(int error) {
  if (error != ENOMEM && error != EMFILE && error != ENFILE)
    throw CodeRefused(error, std::generic_category());
  fail(error == ENOMEM ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
       "cannot get memory for generated code: {}; RUSHLIGHT_CPU=evaluator runs without any, but slowly",
       std::strerror(error));
}

/// On Arm, a core may not run code that another wrote until it has discarded what it fetched ahead.
void show_code_to_other_cores() {
#ifdef __aarch64__
  const auto barrier = [](int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; };
  if (barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE)) return;
  if (barrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE))
    barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
#endif
}

}  // namespace

std::shared_ptr<const uint8_t> CodeMemory::add(std::span<const uint8_t> code) {
  if (code.size() > capacity_ - used_) open_chunk(round_up(code.size(), kChunkBytes));
  const size_t start = used_, page = sysconf(_SC_PAGESIZE), first_page = start / page * page;
  const size_t span = start + code.size() - first_page;
  if (mprotect(writable_ + first_page, span, PROT_READ | PROT_WRITE) != 0) refused(errno);
  std::ranges::copy(code, writable_ + start);
  if (mprotect(writable_ + first_page, span, PROT_NONE) != 0) refused(errno);
  used_ = round_up(start + code.size(), kAlignment);
  char* const placed = reinterpret_cast<char*>(runnable_.get() + start);
  __builtin___clear_cache(placed, placed + code.size());
  show_code_to_other_cores();
  return {runnable_, runnable_.get() + start};
}

void CodeMemory::close_chunk() {
  if (writable_) munmap(writable_, capacity_);
  *this = {};
}

void CodeMemory::open_chunk(size_t bytes) {
  close_chunk();
  const int file = memfd_create("rushlight-code", MFD_CLOEXEC);
  if (file < 0) refused(errno);
  const auto map = [&](int access) { return mmap(nullptr, bytes, access, MAP_SHARED, file, 0); };
  void* const runnable =
      ftruncate(file, static_cast<off_t>(bytes)) == 0 ? map(PROT_READ | PROT_EXEC) : MAP_FAILED;
  void* const writable = runnable != MAP_FAILED ? map(PROT_NONE) : MAP_FAILED;
  const int error = errno;
  close(file);
  if (writable == MAP_FAILED) {
    if (runnable != MAP_FAILED) munmap(runnable, bytes);
    refused(error);
  }
  runnable_.reset(static_cast<uint8_t*>(runnable), [bytes](uint8_t* chunk) { munmap(chunk, bytes); });
  writable_ = static_cast<uint8_t*>(writable);
  capacity_ = bytes;
}

}  // namespace rushlight::cpu
