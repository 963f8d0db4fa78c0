// PJRT has typed buffers, which only an executable can change, where tensors need addresses. So addresses are
// made up, and each allocation stands for one buffer, which a write replaces.
#pragma once

#include <map>

#include "backends/xla/executables.h"

namespace rushlight::xla {

class Memory {
 public:
  /// Elements within one allocation.
  struct Range {
    const void* first;
    DType dtype;
    int64_t count;
  };

  Memory(Client& client, Executables& executables) : client_(client), executables_(executables) {}

  void add(const std::byte* address, size_t bytes) { cells_[address].bytes = bytes; }
  void remove(const std::byte* address) noexcept { cells_.erase(address); }

  Buffer read(const Range& range);
  /// A buffer that nothing else needs once the range has been written, for an executable to reuse.
  Buffer lend(const Range& range);
  void write(const Range& range, Buffer buffer);

  void upload(void* to, const void* from, size_t bytes);
  /// Gives whether it has waited for the device.
  bool download(void* to, const void* from, size_t bytes);
  void copy(void* to, const void* from, size_t bytes);

 private:
  /// Bytes from the host have no type, so they wait there for their first use. If there are neither they nor
  /// a buffer, nothing has been written.
  struct Cell {
    size_t bytes = 0;
    std::vector<std::byte> waiting;
    Buffer buffer;  // Cells may share one.
    DType dtype = DType::UInt8;
  };
  struct Place {
    Cell& cell;
    size_t begin;

    bool covers(size_t bytes) const { return begin == 0 && bytes == cell.bytes; }
  };

  Place locate(const void* address, size_t bytes);
  std::vector<std::byte>& on_host(Cell& cell);
  const Buffer& on_device(Cell& cell, DType dtype);
  Buffer own_buffer(Cell& cell, DType dtype);
  Buffer part_of(const Cell& cell, int64_t start, int64_t count);
  Buffer run(const std::string& stablehlo, std::span<const Buffer> buffers, int64_t start);

  Client& client_;
  Executables& executables_;
  std::map<const std::byte*, Cell> cells_;
  std::unordered_map<std::string, Executable> helpers_;  // By their text.
};

}  // namespace rushlight::xla
