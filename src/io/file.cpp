#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "base/thread_pool.h"
#include "io/checksum.h"
#include "io/file_limits.h"
#include "io/graph_bytes.h"

namespace rushlight::io {
namespace {

static_assert(std::endian::native == std::endian::little, "headers and weights are copied as they lie");

constexpr std::array<char, 8> kMagic{'\x89', 'R', 'U', 'S', 'H', '\r', '\n', '\x1A'};
constexpr int64_t kChunkBytes = int64_t{1} << 20;

struct Header {
  std::array<char, 8> magic;
  uint32_t version, checksum;
  int64_t graph_bytes, weight_bytes;
};
static_assert(sizeof(Header) == 32);
constexpr int64_t kHeaderBytes = sizeof(Header), kFirstChecked = offsetof(Header, graph_bytes);

int64_t start_of_weights(int64_t graph_bytes) {
  return (kHeaderBytes + graph_bytes + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
}
int64_t chunk_count(int64_t bytes) { return (bytes + kChunkBytes - 1) / kChunkBytes; }

/// They must lie in order, apart and aligned.
int64_t end_of_weights(const Contents& contents) {
  int64_t end = 0;
  for (const Weight& weight : contents.weights) {
    if (weight.offset < end || weight.offset % kWeightAlignment != 0 || weight.bytes < 0 ||
        __builtin_add_overflow(weight.offset, weight.bytes, &end))
      fail_damaged("a weight of {} bytes cannot lie at {}", weight.bytes, weight.offset);
  }
  return end;
}

[[noreturn]] void refuse_file(const std::string& message) { throw BadFile(ErrorKind::Runtime, message); }

[[noreturn]] void refuse_foreign(std::string_view start) {
  const char* hint = start.starts_with("PK")
                         ? "it is a zip archive, as PyTorch's export and torch.save write; export the module "
                           "again with Rushlight"
                     : start.starts_with("version https://git-lfs")
                         ? "it is a Git LFS pointer; fetch the real file with `git lfs pull`"
                     : start.empty() ? "it is empty"
                                     : "make one with rushlight.export";
  refuse_file(fmt::format("this is not a program that Rushlight exported: {}", hint));
}

/// Fills the span from that offset, on any thread.
using ReadAt = std::function<void(int64_t offset, std::span<std::byte> to)>;

Header read_header(int64_t file_bytes, const ReadAt& read_at) {
  Header header{};
  const auto start = std::as_writable_bytes(std::span(&header, 1)).first(std::min(file_bytes, kHeaderBytes));
  read_at(0, start);
  if (header.magic != kMagic) refuse_foreign({reinterpret_cast<const char*>(start.data()), start.size()});
  if (header.version > kFormatVersion) {
    refuse_file(
        fmt::format("the exported program has format version {}, but this release of Rushlight reads "
                    "only up to {}; upgrade Rushlight",
                    header.version, kFormatVersion));
  }
  if (file_bytes < kHeaderBytes) fail_damaged("it was cut short after {} bytes", file_bytes);
  if (header.version == 0 || header.graph_bytes < 0 || header.weight_bytes < 0 ||
      header.weight_bytes > INT64_MAX / 2)
    fail_damaged("its header makes no sense");
  if (header.graph_bytes > kMostGraphBytes) {
    refuse_file(fmt::format("the exported program is too large: its graph has {} bytes, and the limit is {}",
                            header.graph_bytes, kMostGraphBytes));
  }
  const int64_t expected = start_of_weights(header.graph_bytes) + header.weight_bytes +
                           chunk_count(header.weight_bytes) * int64_t{sizeof(uint32_t)};
  if (file_bytes != expected) {
    fail_damaged("it has {} bytes, but its header says {}{}", file_bytes, expected,
                 file_bytes < expected ? "; it may have been cut short" : "");
  }
  return header;
}

Unpacked unpack(int64_t file_bytes, const ReadAt& read_at) {
  const Header header = read_header(file_bytes, read_at);
  const int64_t start = start_of_weights(header.graph_bytes);
  std::string front(start, '\0');
  read_at(0, std::as_writable_bytes(std::span(front)));
  if (checksum(std::as_bytes(std::span(front)).subspan(kFirstChecked)) != header.checksum)
    fail_damaged("its graph does not match its checksum");

  Unpacked file{decode_graph(std::string_view(front).substr(kHeaderBytes, header.graph_bytes))};
  if (end_of_weights(file.contents) != header.weight_bytes)
    fail_damaged("its weights do not fill their bytes");

  // The weights are read, not mapped: a file that is replaced or cut must not change or crash a server.
  file.weights = Allocation(header.weight_bytes);
  std::vector<uint32_t> checksums(chunk_count(header.weight_bytes));
  read_at(start + header.weight_bytes, std::as_writable_bytes(std::span(checksums)));
  parallel_for(std::ssize(checksums), [&](int64_t index) {
    const std::span<std::byte> chunk(file.weights.data() + index * kChunkBytes,
                                     std::min(kChunkBytes, header.weight_bytes - index * kChunkBytes));
    read_at(start + index * kChunkBytes, chunk);
    if (checksum(chunk) != checksums[index])
      fail_damaged("its weights from byte {} on do not match their checksum", start + index * kChunkBytes);
  });
  return file;
}

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit OpenFile(const std::string& path)
      : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (number >= 0) close(number);
  }

  const int number;
};

}  // namespace

Unpacked read_file(const std::string& path) {
  const auto refuse = [&](const std::string& reason) {
    refuse_file(fmt::format("cannot read {}: {}", path, reason));
  };
  if (path.find('\0') != std::string::npos) refuse("the path holds a NUL");
  const OpenFile file(path);
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) refuse(std::generic_category().message(errno));
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  return unpack(status.st_size, [&](int64_t offset, std::span<std::byte> to) {
    while (!to.empty()) {
      const ssize_t count = pread(file.number, to.data(), to.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) refuse(count < 0 ? std::generic_category().message(errno) : "it shrank meanwhile");
      offset += count;
      to = to.subspan(count);
    }
  });
}

Unpacked read_memory(std::span<const std::byte> bytes) {
  return unpack(std::ssize(bytes), [&](int64_t offset, std::span<std::byte> to) {
    std::ranges::copy(bytes.subspan(offset, to.size()), to.begin());
  });
}

void write_file(const Contents& contents, std::span<const std::byte* const> weights, const Sink& sink) {
  const std::string graph = encode_graph(contents);
  if (std::ssize(graph) > kMostGraphBytes) {
    fail(ErrorKind::Value, "export: the graph and the extra files take {} bytes, and the limit is {}",
         graph.size(), kMostGraphBytes);
  }
  decode_graph(graph);  // A file that breaks another limit must not be written.
  Header header{kMagic, kFormatVersion, 0, std::ssize(graph), end_of_weights(contents)};
  std::vector<std::byte> front(start_of_weights(header.graph_bytes));
  std::memcpy(front.data(), &header, sizeof(header));
  std::memcpy(front.data() + sizeof(header), graph.data(), graph.size());
  header.checksum = checksum(std::span(front).subspan(kFirstChecked));
  std::memcpy(front.data(), &header, sizeof(header));
  sink(front);

  std::vector<uint32_t> checksums;
  std::vector<std::byte> chunk;
  for (int64_t begin = 0; begin < header.weight_bytes; begin += kChunkBytes) {
    const int64_t end = std::min(begin + kChunkBytes, header.weight_bytes);
    chunk.assign(end - begin, std::byte{0});
    for (size_t index = 0; index < weights.size(); ++index) {
      const Weight& weight = contents.weights[index];
      const int64_t first = std::max(begin, weight.offset),
                    last = std::min(end, weight.offset + weight.bytes);
      if (first < last)
        std::copy_n(weights[index] + (first - weight.offset), last - first, &chunk[first - begin]);
    }
    checksums.push_back(checksum(chunk));
    sink(chunk);
  }
  sink(std::as_bytes(std::span(checksums)));
}

}  // namespace rushlight::io
