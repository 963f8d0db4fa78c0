// Stands in for NVIDIA's and AMD's driver, compiler and BLAS, so that our side of them runs with no GPU.
// Kernels are compiled for the host, and their threads take turns. Work runs only when something waits for
// it, so a missing wait gives a wrong value.
#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "base/element.h"

namespace {

constexpr int kOutOfMemory = 2, kBadImage = 200, kNotReady = 600, kNotWhileCapturing = 900;
constexpr size_t kMemory = size_t{1} << 30, kThreads = 256, kStack = size_t{128} << 10;

using Work = std::function<void()>;

std::recursive_mutex queues;  // NCCL's engine has a thread.

struct Stream {
  int add(Work work) {
    const std::lock_guard lock(queues);
    (captured ? *captured : queue).push_back(std::move(work));
    added += captured ? 0 : 1;
    return 0;
  }
  int run_until(size_t count) {
    const std::lock_guard lock(queues);
    for (; done < count; ++done) {
      const Work work = std::move(queue.front());
      queue.pop_front();
      work();
    }
    return 0;
  }

  std::deque<Work> queue;
  size_t added = 0, done = 0;
  std::deque<Work>* captured = nullptr;
};

struct Event {
  Stream* stream = nullptr;
  size_t count = 0;
};

/// What a compiled kernel exports, and what it is given.
struct Entry {
  void (*run)(void** arguments);
  size_t pointer_count, word_bytes;
};
struct Place {
  unsigned thread, block;
  void (*barrier)();
} place;

constexpr const char* kHostPrelude = R"(#include <math.h>
#include <utility>
struct Place { unsigned thread, block; void (*barrier)(); };
extern "C" { Place* place; }
struct Index { unsigned x; };
#define threadIdx Index{place->thread}
#define blockIdx Index{place->block}
#define __syncthreads place->barrier
#define __device__
#define __global__
#define __launch_bounds__(count)
#define __shared__ static
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __umulhi(a, b) (unsigned)((unsigned long long)(a) * (b) >> 32)
#define atomicCAS __sync_val_compare_and_swap
#define atomicAdd(at, x) (*(at) += (x))
#define __builtin_amdgcn_workitem_id_x() place->thread
#define __builtin_amdgcn_workgroup_id_x() place->block
#define __builtin_amdgcn_fence(order, scope)
#define __builtin_amdgcn_s_barrier place->barrier
struct Entry { void (*run)(void**); unsigned long pointer_count, word_bytes; };
template <auto kKernel, class... A>
constexpr Entry entry_of(void (*)(A...)) {
  constexpr unsigned long kSizes[] = {sizeof(A)...};
  return {[](void** given) {
    [&]<unsigned long... kAt>(std::index_sequence<kAt...>) { kKernel(*(A*)given[kAt]...); }(std::index_sequence_for<A...>());
  }, sizeof...(A) - 1, kSizes[sizeof...(A) - 1]};
}
)";

std::vector<Stream*> streams;
std::map<void*, size_t> blocks;
ucontext_t scheduler, threads[kThreads];
std::function<void()> thread_body;
size_t threads_left = 0;

size_t memory_left() {
  size_t left = kMemory;
  for (const auto& [address, bytes] : blocks) left -= bytes;
  return left;
}

void run_block(bool has_barriers) {
  static std::vector<char> stacks(kThreads * kStack);
  static bool has_ended[kThreads];
  for (place.thread = 0; place.thread < kThreads; ++place.thread) {
    if (!has_barriers) {
      thread_body();
      continue;
    }
    ucontext_t& context = threads[place.thread];
    getcontext(&context);
    context.uc_stack = {&stacks[place.thread * kStack], 0, kStack};
    context.uc_link = &scheduler;
    has_ended[place.thread] = false;
    makecontext(
        &context,
        [] {
          thread_body();
          has_ended[place.thread] = true;
          --threads_left;
        },
        0);
  }
  place.barrier = [] { swapcontext(&threads[place.thread], &scheduler); };
  // Backwards, so that code which works only in the order of the threads fails.
  for (threads_left = has_barriers ? kThreads : 0; threads_left > 0;) {
    for (place.thread = kThreads; place.thread-- > 0;) {
      if (!has_ended[place.thread]) swapcontext(&scheduler, &threads[place.thread]);
    }
    if (threads_left != 0 && threads_left != kThreads) std::abort();  // Some thread missed a barrier.
  }
}

std::string temporary_file(const std::string& contents) {
  std::string path = std::string(std::getenv("MOCK_FOLDER")) + "/XXXXXX";
  close(mkstemp(path.data()));
  std::ofstream(path) << contents;
  return path;
}

/// `codes` are the library's for float16, bfloat16, float32 and float64.
double element(const void* memory, int64_t index, int type, const int (&codes)[4]) {
  if (type == codes[0]) return static_cast<const rushlight::Float16*>(memory)[index];
  if (type == codes[1]) return static_cast<const rushlight::BFloat16*>(memory)[index];
  return type == codes[2] ? static_cast<const float*>(memory)[index]
                          : static_cast<const double*>(memory)[index];
}

struct Matrix {
  const void* data;
  int type, leading;
  long long stride;
  bool is_transposed;
};

int multiply(Stream** handle, int rows, int columns, int depth, int batch, const void* alpha,
             const void* beta, Matrix a, Matrix b, Matrix c, const int (&codes)[4]) {
  if (a.leading < (a.is_transposed ? depth : rows) || b.leading < (b.is_transposed ? columns : depth) ||
      c.leading < rows)
    return 7;
  std::ofstream(std::string(std::getenv("MOCK_FOLDER")) + "/products", std::ios::app) << a.type << "\n";
  const double scale = element(alpha, 0, c.type, codes), kept = element(beta, 0, c.type, codes);
  return (*handle)->add([=, &codes] {
    const auto at = [](const Matrix& x, int item, int64_t row, int64_t column) {
      return item * x.stride + (x.is_transposed ? column + row * x.leading : row + column * x.leading);
    };
    for (int index = 0; index < batch * rows * columns; ++index) {
      const int item = index / (rows * columns), row = index % rows, column = index / rows % columns;
      const int64_t to = at(c, item, row, column);
      double sum = kept == 0 ? 0 : kept * element(c.data, to, c.type, codes);
      for (int k = 0; k < depth; ++k)
        sum += scale * element(a.data, at(a, item, row, k), a.type, codes) *
               element(b.data, at(b, item, k, column), b.type, codes);
      if (c.type == codes[2]) static_cast<float*>(const_cast<void*>(c.data))[to] = static_cast<float>(sum);
      if (c.type == codes[3]) static_cast<double*>(const_cast<void*>(c.data))[to] = sum;
    }
  });
}

template <class T, class Value>
int give(T* to, Value value) {
  *to = value;
  return 0;
}

}  // namespace

int finish_mock_stream(void* stream) {
  return static_cast<Stream*>(stream)->run_until(static_cast<Stream*>(stream)->added);
}

// Defines a function under NVIDIA's name, and gives it AMD's too.
#define BOTH(cuda, hip, parameters)                 \
  int hip parameters __attribute__((alias(#cuda))); \
  int cuda parameters

extern "C" {

BOTH(cuInit, hipInit, (unsigned)) { return 0; }
BOTH(cuDriverGetVersion, hipRuntimeGetVersion, (int* version)) {
  return give(version, std::atoi(std::getenv("MOCK_VERSION")));
}
BOTH(cuDeviceGetCount, hipGetDeviceCount, (int* count)) { return give(count, 2); }
BOTH(cuDeviceGet, hipDeviceGet, (int* device, int index)) { return give(device, index); }
BOTH(cuDeviceGetName, hipDeviceGetName, (char* name, int size, int)) {
  return std::snprintf(name, size, "Mock GPU") < 0;
}
BOTH(cuDeviceTotalMem_v2, hipDeviceTotalMem, (size_t * bytes, int)) { return give(bytes, kMemory); }
BOTH(cuDeviceGetAttribute, hipDeviceGetAttribute, (int* value, int which, int)) {
  static const std::map<int, int> kValues{{16, 132}, {10, 32}, {75, 9}, {76, 0},
                                          {63, 60},  {87, 64}, {23, 9}, {61, 0}};
  return give(value, kValues.at(which));
}
BOTH(cuMemGetInfo_v2, hipMemGetInfo, (size_t * left, size_t* total)) {
  return give(left, memory_left()) + give(total, kMemory);
}
BOTH(cuMemAlloc_v2, hipMalloc, (void** memory, size_t bytes)) {
  if (bytes > memory_left()) return kOutOfMemory;
  blocks[*memory = std::memset(std::aligned_alloc(256, bytes), 0xFF, bytes)] = bytes;
  return 0;
}
BOTH(cuMemHostAlloc, hipHostMalloc, (void** memory, size_t bytes, unsigned)) {
  return give(memory, std::malloc(bytes));
}
BOTH(cuMemFreeHost, hipHostFree, (void* memory)) {
  std::free(memory);
  return 0;
}
BOTH(cuMemFree_v2, hipFree, (void* memory)) { return blocks.erase(memory) == 1 ? cuMemFreeHost(memory) : 1; }
BOTH(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, (void* to, const void* from, size_t bytes, Stream* stream)) {
  return stream->captured ? kNotWhileCapturing : stream->add([=] { std::memcpy(to, from, bytes); });
}
BOTH(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, (void* to, const void* from, size_t bytes, Stream* stream)) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}
BOTH(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, (void* to, const void* from, size_t bytes, Stream* stream)) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}
BOTH(cuStreamCreateWithPriority, hipStreamCreateWithPriority, (Stream * *stream, unsigned, int)) {
  return give(stream, streams.emplace_back(new Stream));
}
BOTH(cuStreamSynchronize, hipStreamSynchronize, (Stream * stream)) {
  return stream->captured ? kNotWhileCapturing : stream->run_until(stream->added);
}
BOTH(cuStreamWaitEvent, hipStreamWaitEvent, (Stream * stream, Event* event, unsigned)) {
  return stream->add([mark = *event] { mark.stream->run_until(mark.count); });
}
BOTH(cuEventCreate, hipEventCreateWithFlags, (Event * *event, unsigned)) { return give(event, new Event); }
BOTH(cuEventRecord, hipEventRecord, (Event * event, Stream* stream)) {
  return give(event, Event{stream, stream->added});
}
BOTH(cuEventQuery, hipEventQuery, (Event * event)) {
  return event->stream->done >= event->count ? 0 : kNotReady;
}
BOTH(cuEventSynchronize, hipEventSynchronize, (Event * event)) {
  return event->stream->run_until(event->count);
}
BOTH(cuEventElapsedTime, hipEventElapsedTime, (float* time, Event* first, Event* second)) {
  return give(time, 1.0F) + cuEventQuery(first) + cuEventQuery(second);
}
BOTH(cuEventDestroy_v2, hipEventDestroy, (Event * event)) {
  delete event;
  return 0;
}

// A binary is the source for the host, which is compiled when it is loaded.
BOTH(cuModuleLoadData, hipModuleLoadData, (void** module, const char* source)) {
  const std::string path = temporary_file(source);
  const std::string command =
      "c++ -std=c++20 -w -O0 -ffp-contract=off -shared -fPIC -x c++ '" + path + "' -o '" + path + ".so'";
  *module = std::system(command.c_str()) == 0 ? dlopen((path + ".so").c_str(), RTLD_NOW) : nullptr;
  return *module ? give(static_cast<Place**>(dlsym(*module, "place")), &place) : kBadImage;
}
BOTH(cuModuleGetFunction, hipModuleGetFunction,
     (std::pair<Entry, bool> * *function, void* module, const char* name)) {
  const auto* entry = static_cast<Entry*>(dlsym(module, (std::string(name) + "_entry").c_str()));
  return entry ? give(function,
                      new std::pair(*entry, dlsym(module, (std::string(name) + "_waits").c_str()) != nullptr))
               : 1;
}
BOTH(cuLaunchKernel, hipModuleLaunchKernel,
     (std::pair<Entry, bool> * function, unsigned count, unsigned, unsigned, unsigned width, unsigned,
      unsigned, unsigned, Stream* stream, void** given, void**)) {
  const Entry entry = function->first;
  if (count == 0 || width != kThreads || 8 * entry.pointer_count + entry.word_bytes > 4096) return 1;
  std::vector<int64_t> words(entry.pointer_count + entry.word_bytes / 8);
  for (size_t index = 0; index <= entry.pointer_count; ++index)
    std::memcpy(&words[index], given[index], index < entry.pointer_count ? 8 : entry.word_bytes);
  return stream->add([=]() mutable {
    std::vector<void*> arguments;
    for (size_t index = 0; index <= entry.pointer_count; ++index) arguments.push_back(&words[index]);
    thread_body = [&] { entry.run(arguments.data()); };
    for (place.block = count; place.block-- > 0;) run_block(function->second);
  });
}
BOTH(cuStreamBeginCapture_v2, hipStreamBeginCapture, (Stream * stream, int)) {
  return give(&stream->captured, new std::deque<Work>);
}
BOTH(cuStreamEndCapture, hipStreamEndCapture, (Stream * stream, std::deque<Work>** graph)) {
  return give(graph, stream->captured) + give(&stream->captured, nullptr);
}
BOTH(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,
     (std::deque<Work> * *ready, std::deque<Work>* graph, unsigned long long)) {
  return give(ready, new std::deque(*graph));
}
BOTH(cuGraphDestroy, hipGraphDestroy, (std::deque<Work> * graph)) {
  delete graph;
  return 0;
}
BOTH(cuGraphExecDestroy, hipGraphExecDestroy, (std::deque<Work> * graph)) { return cuGraphDestroy(graph); }
BOTH(cuGraphLaunch, hipGraphLaunch, (std::deque<Work> * graph, Stream* stream)) {
  for (const Work& work : *graph) stream->add(work);
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int) { return give(context, &place); }
int cuCtxSetCurrent(void*) { return 0; }
int cuGetErrorString(int, const char** text) { return give(text, "a mock's error"); }
int hipSetDevice(int) { return 0; }
int hipGetDeviceProperties(char* properties, int) {
  return std::snprintf(properties + 396, 256, "gfx906:sramecc+:xnack-") < 0;
}
const char* hipGetErrorString(int) { return "a mock's error"; }

BOTH(nvrtcVersion, hiprtcVersion, (int* major, int* minor)) { return give(major, 12) + give(minor, 0); }
BOTH(nvrtcCreateProgram, hiprtcCreateProgram,
     (std::string * *program, const char* source, const char*, int, const char**, const char**)) {
  return give(program, new std::string(source));
}
BOTH(nvrtcCompileProgram, hiprtcCompileProgram, (std::string * program, int, const char**)) {
  std::string& text = *program;
  for (const auto& [from, to] : std::map<std::string, std::string>{{"__attribute__((shared))", "static"},
                                                                   {"__ocml_##name##_f32", "name##f"},
                                                                   {"__ocml_##name##_f64", "name"}}) {
    if (const size_t at = text.find(from); at != text.npos) text.replace(at, from.size(), to);
  }
  std::string entries;
  for (size_t at = 0; (at = text.find("\nKERNEL ", at)) != text.npos;) {
    at += 8;
    const std::string name = text.substr(at, text.find('(', at) - at);
    entries += "extern \"C\" const Entry " + name + "_entry = entry_of<" + name + ">(" + name + ");\n";
    if (text.find("BARRIER", at) < text.find("\nKERNEL ", at))
      entries += "extern \"C\" const int " + name + "_waits = 1;\n";
  }
  text = kHostPrelude + text + entries;
  return 0;
}
BOTH(nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (void*, size_t* size)) { return give(size, 0); }
BOTH(nvrtcGetProgramLog, hiprtcGetProgramLog, (void*, char*)) { return 0; }
BOTH(nvrtcGetPTXSize, nvrtcGetCUBINSize, (std::string * program, size_t* size)) {
  return give(size, program->size());
}
BOTH(nvrtcGetPTX, nvrtcGetCUBIN, (std::string * program, char* binary)) {
  return program->copy(binary, program->size()) == 0;
}
int hiprtcGetCodeSize(std::string* program, size_t* size) { return nvrtcGetPTXSize(program, size); }
int hiprtcGetCode(std::string* program, char* binary) { return nvrtcGetPTX(program, binary); }
BOTH(nvrtcDestroyProgram, hiprtcDestroyProgram, (std::string * *program)) {
  delete *program;
  return 0;
}
int nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int* known) { return give(known, 90); }

BOTH(cublasCreate_v2, rocblas_create_handle, (Stream * **handle)) { return give(handle, new Stream*); }
BOTH(cublasSetStream_v2, rocblas_set_stream, (Stream * *handle, Stream* stream)) {
  return give(handle, stream);
}
BOTH(cublasSetWorkspace_v2, rocblas_set_workspace, (void*, void*, size_t)) { return 0; }

int cublasGemmStridedBatchedEx(Stream** handle, int a_form, int b_form, int m, int n, int k,
                               const void* alpha, const void* a, int a_type, int lda, long long a_stride,
                               const void* b, int b_type, int ldb, long long b_stride, const void* beta,
                               void* c, int c_type, int ldc, long long c_stride, int batch, int, int) {
  static constexpr int kCodes[] = {2, 14, 0, 1};
  return multiply(handle, m, n, k, batch, alpha, beta, {a, a_type, lda, a_stride, a_form == 1},
                  {b, b_type, ldb, b_stride, b_form == 1}, {c, c_type, ldc, c_stride, false}, kCodes);
}

int rocblas_gemm_strided_batched_ex(Stream** handle, int a_form, int b_form, int m, int n, int k,
                                    const void* alpha, const void* a, int a_type, int lda, long long a_stride,
                                    const void* b, int b_type, int ldb, long long b_stride, const void* beta,
                                    const void* c, int c_type, int ldc, long long c_stride, void* d, int, int,
                                    long long, int batch, int, int, int, unsigned) {
  static constexpr int kCodes[] = {150, 168, 151, 152};
  if (c != d) return 1;
  return multiply(handle, m, n, k, batch, alpha, beta, {a, a_type, lda, a_stride, a_form == 112},
                  {b, b_type, ldb, b_stride, b_form == 112}, {c, c_type, ldc, c_stride, false}, kCodes);
}

}  // extern "C"
