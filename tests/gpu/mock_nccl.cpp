// Stands in for NCCL beside the mock driver. Messages are files, and a call returns when it is done.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/element.h"
#include "distributed/nccl_api.h"

namespace {

namespace nccl = rushlight::distributed::nccl;

constexpr int kAborted = 3;

struct Communicator {
  std::string file_of(int from, int to, int number) const {
    return std::string(std::getenv("MOCK_FOLDER")) + "/" + name + "-" + std::to_string(from) + "-" +
           std::to_string(to) + "-" + std::to_string(number);
  }
  void send(const void* data, size_t bytes, int to) {
    const std::string path = file_of(rank, to, sent[to]++);
    std::ofstream(path + "~").write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
    std::rename((path + "~").c_str(), path.c_str());
  }
  int receive(void* data, size_t bytes, int from) {
    const std::string path = file_of(from, rank, received[from]++);
    while (access(path.c_str(), F_OK) != 0) {
      if (is_aborted) return kAborted;
      usleep(500);
    }
    std::ifstream file(path);
    // The real one would hang, or give wrong values.
    if (!file.read(static_cast<char*>(data), static_cast<std::streamsize>(bytes)) || file.peek() != EOF)
      std::abort();
    return 0;
  }
  /// Every rank's bytes, one after another.
  std::string exchange(const void* data, size_t bytes) {
    std::string all(bytes * size, '\0');
    for (int other = 0; other < size; ++other) send(data, bytes, other);
    for (int other = 0; other < size; ++other) receive(&all[other * bytes], bytes, other);
    return all;
  }

  std::string name;
  int size, rank;
  std::map<int, int> sent, received;
  std::atomic<bool> is_aborted = false;
};

thread_local std::vector<std::function<int()>> batched_receives;
thread_local bool is_batching = false;

template <class Visit>
void visit_nccl_type(int type, const Visit& visit) {
  using enum rushlight::DType;
  static const std::map<int, rushlight::DType> kTypes{
      {0, Int8}, {1, UInt8}, {2, Int32}, {4, Int64}, {6, Float16}, {7, Float32}, {8, Float64}, {9, BFloat16}};
  rushlight::visit_dtype(kTypes.at(type), visit);
}

/// Writes `kept` elements of the reduction, from `first` on.
int reduce(const void* input, void* output, size_t count, int type, int how, Communicator* link, size_t first,
           size_t kept) {
  visit_nccl_type(type, [&]<class T>(T) {
    const std::string all = link->exchange(input, count * sizeof(T));
    const auto* items = reinterpret_cast<const T*>(all.data());
    for (size_t index = 0; index < kept; ++index) {
      auto total = static_cast<double>(items[first + index]);
      for (int other = 1; other < link->size; ++other) {
        const auto next = static_cast<double>(items[other * count + first + index]);
        total = how == nccl::kProduct ? total * next
                : how == nccl::kMax   ? std::max(total, next)
                : how == nccl::kMin   ? std::min(total, next)
                                      : total + next;
      }
      using Wide = std::conditional_t<rushlight::kIsHalf<T>, float, double>;
      static_cast<T*>(output)[index] =
          static_cast<T>(static_cast<Wide>(how == nccl::kAverage ? total / link->size : total));
    }
  });
  return link->is_aborted ? kAborted : 0;
}

}  // namespace

int finish_mock_stream(void* stream);  // In mock_vendor.cpp.

extern "C" {

int ncclGetVersion(int* version) {
  *version = 22104;
  return 0;
}
const char* ncclGetErrorString(int) { return "a mock's error"; }
int ncclGetUniqueId(nccl::UniqueId* id) {
  static int count = 0;
  return std::snprintf(id->bytes, sizeof(id->bytes), "%d.%d", getpid(), ++count) < 0;
}
int ncclCommInitRank(Communicator** link, int size, nccl::UniqueId id, int rank) {
  *link = new Communicator{id.bytes, size, rank};
  return 0;
}
int ncclCommAbort(Communicator* link) {
  link->is_aborted = true;
  return 0;
}

int ncclAllReduce(const void* input, void* output, size_t count, int type, int how, Communicator* link,
                  void* stream) {
  finish_mock_stream(stream);
  return reduce(input, output, count, type, how, link, 0, count);
}
int ncclReduce(const void* input, void* output, size_t count, int type, int how, int root, Communicator* link,
               void* stream) {
  finish_mock_stream(stream);
  return reduce(input, output, count, type, how, link, 0, link->rank == root ? count : 0);
}
int ncclReduceScatter(const void* input, void* output, size_t count, int type, int how, Communicator* link,
                      void* stream) {
  finish_mock_stream(stream);
  return reduce(input, output, count * link->size, type, how, link, count * link->rank, count);
}

// The engine gives the rest only bytes.
int ncclAllGather(const void* input, void* output, size_t bytes, int type, Communicator* link, void* stream) {
  finish_mock_stream(stream);
  link->exchange(input, bytes).copy(static_cast<char*>(output), bytes * link->size);
  return type != nccl::kUInt8;
}
int ncclBroadcast(const void* input, void* output, size_t bytes, int type, int root, Communicator* link,
                  void* stream) {
  finish_mock_stream(stream);
  link->exchange(input, bytes).copy(static_cast<char*>(output), bytes, root * bytes);
  return type != nccl::kUInt8;
}
int ncclSend(const void* data, size_t bytes, int type, int to, Communicator* link, void* stream) {
  finish_mock_stream(stream);
  link->send(data, bytes, to);
  return type != nccl::kUInt8;
}
int ncclRecv(void* data, size_t bytes, int, int from, Communicator* link, void* stream) {
  finish_mock_stream(stream);
  if (!is_batching) return link->receive(data, bytes, from);
  batched_receives.emplace_back([=] { return link->receive(data, bytes, from); });
  return 0;
}
int ncclGroupStart() { return std::exchange(is_batching, true); }
int ncclGroupEnd() {
  int status = !std::exchange(is_batching, false);
  for (const auto& receive : std::exchange(batched_receives, {})) status |= receive();
  return status;
}

}  // extern "C"
