// The device `opencl`, on OpenCL 1.2. Its buffers have no addresses, so each is given a range of made-up
// ones.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdlib>

#include "backends/gpu/devices.h"
#include "backends/gpu/drivers/library.h"

// clang-format off
#define RUSHLIGHT_OPENCL_FUNCTIONS(ROW) \
  ROW(clGetPlatformIDs) ROW(clGetDeviceIDs) ROW(clGetDeviceInfo) ROW(clCreateContext) ROW(clCreateCommandQueue) \
  ROW(clCreateBuffer) ROW(clReleaseMemObject) ROW(clEnqueueMigrateMemObjects) ROW(clEnqueueWriteBuffer) \
  ROW(clEnqueueReadBuffer) ROW(clEnqueueCopyBuffer) ROW(clFlush) ROW(clFinish) ROW(clEnqueueMarkerWithWaitList) \
  ROW(clEnqueueBarrierWithWaitList) ROW(clGetEventInfo) ROW(clGetEventProfilingInfo) ROW(clWaitForEvents) \
  ROW(clReleaseEvent) ROW(clCreateProgramWithSource) ROW(clCreateProgramWithBinary) ROW(clBuildProgram) \
  ROW(clGetProgramBuildInfo) ROW(clGetProgramInfo) ROW(clReleaseProgram) ROW(clCreateKernel) ROW(clSetKernelArg) \
  ROW(clEnqueueNDRangeKernel)
// clang-format on

namespace rushlight::gpu {
namespace {

constexpr const char* kInstallOpenCl =
    "install your GPU's OpenCL driver and the loader (Debian: ocl-icd-libopencl1; pocl-opencl-icd runs on a "
    "CPU)";

struct OpenCl {
  OpenCl() {
    if (!library) fail("{}: {}", library.problem, kInstallOpenCl);
#define RUSHLIGHT_BIND(name) library.bind(name, #name, "install a loader for OpenCL 1.2 or later");
    RUSHLIGHT_OPENCL_FUNCTIONS(RUSHLIGHT_BIND)
  }

  template <class T>
  T number(cl_device_id device, cl_device_info what) const {
    T value{};
    clGetDeviceInfo(device, what, sizeof(value), &value, nullptr);
    return value;
  }

  std::string text(cl_device_id device, cl_device_info what) const {
    size_t size = 0;
    clGetDeviceInfo(device, what, 0, nullptr, &size);
    std::vector<char> letters(size + 1);
    clGetDeviceInfo(device, what, size, letters.data(), nullptr);
    return letters.data();
  }

  Library library{{"libOpenCL.so.1"}, {}};
#define RUSHLIGHT_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  RUSHLIGHT_OPENCL_FUNCTIONS(RUSHLIGHT_MEMBER)
};

bool is_full(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
         status == CL_INVALID_BUFFER_SIZE;
}

void check_opencl(cl_int status, const char* doing) {
  if (status == CL_SUCCESS) return;
  fail(is_full(status) ? ErrorKind::OutOfMemory : ErrorKind::Runtime, "OpenCL error {}{}, when trying to {}",
       status, is_full(status) ? " (out of memory)" : "", doing);
}

/// What a device lacks, or null.
const char* shortcoming_of(const OpenCl& api, cl_device_id device) {
  constexpr cl_ulong kSharedBytes = 32768;
  const std::string version = api.text(device, CL_DEVICE_VERSION),
                    extensions = api.text(device, CL_DEVICE_EXTENSIONS);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) return "OpenCL 1.2";
  if (api.number<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "a compiler";
  if (extensions.find("cl_khr_fp64") == extensions.npos) return "float64";
  if (extensions.find("cl_khr_int64_base_atomics") == extensions.npos) return "64-bit atomics";
  if (api.number<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < kThreads) return "work-groups of 256";
  return api.number<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) < kSharedBytes ? "32 KiB of local memory"
                                                                               : nullptr;
}

bool is_graphics(const OpenCl& api, cl_device_id device) {
  return (api.number<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) == 0;
}

class OpenClGpu final : public Gpu {
 public:
  OpenClGpu(int index, const OpenCl& api, cl_device_id device)
      : Gpu(DeviceKind::OpenCl, index, Dialect::OpenCl), api_(api), device_(device) {
    properties = {
        .name = api.text(device, CL_DEVICE_NAME),
        .architecture = api.text(device, CL_DEVICE_VERSION),
        .total_bytes = static_cast<int64_t>(api.number<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
        .compute_units = api.number<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
        .is_gpu = is_graphics(api, device)};
    if ((api.number<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  void* obtain(size_t bytes) override {
    // A driver may promise more than it has, and fail only when a kernel runs.
    if (bytes > memory_left().first) return nullptr;
    cl_int status = CL_SUCCESS;
    cl_mem buffer = api_.clCreateBuffer(context(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    if (status == CL_SUCCESS) {
      status = api_.clEnqueueMigrateMemObjects(queue_of(current_stream().use()), 1, &buffer,
                                               CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
      if (status != CL_SUCCESS) api_.clReleaseMemObject(buffer);
    }
    if (is_full(status) || status == CL_OUT_OF_RESOURCES) return nullptr;
    check_opencl(status, "allocate memory");
    // The processor has no such addresses, so a mistaken read faults. A gap keeps each end within its range.
    static uintptr_t next_address = uintptr_t{1} << 60;
    const uintptr_t address = std::exchange(next_address, next_address + bytes + kAddressGap);
    segments_[address] = {buffer, bytes};
    bytes_taken_ += bytes;
    return std::bit_cast<void*>(address);
  }

  void give_back(void* memory) override {
    const auto [buffer, bytes] = segments_.extract(std::bit_cast<uintptr_t>(memory)).mapped();
    bytes_taken_ -= bytes;
    check_opencl(api_.clReleaseMemObject(buffer), "free memory");
  }

  std::pair<size_t, size_t> memory_left() override {
    return {properties.total_bytes - bytes_taken_, properties.total_bytes};
  }

 private:
  static constexpr uintptr_t kAddressGap = 4096;

  static cl_command_queue queue_of(Handle stream) { return static_cast<cl_command_queue>(stream); }

  cl_context context() {
    cl_int status = CL_SUCCESS;
    if (!context_) context_ = api_.clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check_opencl(status, "open a device");
    return context_;
  }

  /// An empty operand's address may lie anywhere, but nothing reads there.
  std::pair<cl_mem, size_t> locate(const void* pointer) const {
    const auto address = std::bit_cast<uintptr_t>(pointer);
    const auto after = segments_.upper_bound(address);
    if (after == segments_.begin()) return {nullptr, 0};
    return {std::prev(after)->second.first, address - std::prev(after)->first};
  }

  void* obtain_pinned(size_t bytes) override { return std::aligned_alloc(kAddressGap, bytes); }
  void give_back_pinned(void* memory) override { std::free(memory); }

  void start_copy(Copy kind, void* to, const void* from, size_t bytes, Handle stream) override {
    cl_command_queue queue = queue_of(stream);
    const auto [target, target_offset] = locate(to);
    const auto [source, source_offset] = locate(from);
    check_opencl(
        kind == Copy::Upload ? api_.clEnqueueWriteBuffer(queue, target, CL_FALSE, target_offset, bytes, from,
                                                         0, nullptr, nullptr)
        : kind == Copy::Download
            ? api_.clEnqueueReadBuffer(queue, source, CL_FALSE, source_offset, bytes, to, 0, nullptr, nullptr)
            : api_.clEnqueueCopyBuffer(queue, source, target, source_offset, target_offset, bytes, 0, nullptr,
                                       nullptr),
        "copy memory");
  }

  Handle create_stream(int /*priority*/) override {
    cl_int status = CL_SUCCESS;
    Handle queue = api_.clCreateCommandQueue(context(), device_, CL_QUEUE_PROFILING_ENABLE, &status);
    check_opencl(status, "create a queue");
    return queue;
  }
  void wait_for_stream(Handle stream) override {
    check_opencl(api_.clFinish(queue_of(stream)), "wait for a queue");
  }
  void hold_stream(Handle stream, Handle event) override {
    auto* awaited = static_cast<cl_event>(event);
    check_opencl(api_.clEnqueueBarrierWithWaitList(queue_of(stream), 1, &awaited, nullptr),
                 "order two queues");
  }

  Handle record_event(Handle stream, bool /*is_timed*/) override {
    cl_event event = nullptr;
    check_opencl(api_.clEnqueueMarkerWithWaitList(queue_of(stream), 0, nullptr, &event), "record an event");
    api_.clFlush(queue_of(stream));
    return event;
  }
  void destroy_event(Handle event) noexcept override { api_.clReleaseEvent(static_cast<cl_event>(event)); }
  bool is_event_done(Handle event) override {
    cl_int state = CL_COMPLETE;
    check_opencl(api_.clGetEventInfo(static_cast<cl_event>(event), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                     sizeof(state), &state, nullptr),
                 "query an event");
    check_opencl(std::min<cl_int>(state, CL_SUCCESS), "run a command");
    return state == CL_COMPLETE;
  }
  void wait_for_event(Handle event) override {
    auto* awaited = static_cast<cl_event>(event);
    check_opencl(api_.clWaitForEvents(1, &awaited), "wait for an event");
  }
  double milliseconds_between(Handle first, Handle second) override {
    const auto end_of = [&](Handle event) {
      cl_ulong nanoseconds = 0;
      check_opencl(api_.clGetEventProfilingInfo(static_cast<cl_event>(event), CL_PROFILING_COMMAND_END,
                                                sizeof(nanoseconds), &nanoseconds, nullptr),
                   "time an event");
      return static_cast<int64_t>(nanoseconds);
    };
    return static_cast<double>(end_of(second) - end_of(first)) * 1e-6;
  }

  std::string compiler_identity() override {
    return fmt::format("{}; {}; {}; {}", properties.name, properties.architecture,
                       api_.text(device_, CL_DRIVER_VERSION), options_);
  }
  bool compiles_in_parallel() const override { return false; }

  std::string compile(const std::string& source) override {
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    cl_program program = api_.clCreateProgramWithSource(context(), 1, &text, nullptr, &status);
    check_opencl(status, "compile kernels");
    const std::unique_ptr<_cl_program, decltype(api_.clReleaseProgram)> owner(program, api_.clReleaseProgram);
    size_t size = 0;
    if (const cl_int failure =
            api_.clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr)) {
      api_.clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
      std::vector<char> log(size + 1);
      api_.clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
      fail("the OpenCL compiler of {} failed with error {}: {:.4000}", properties.name, failure, log.data());
    }
    check_opencl(api_.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr),
                 "fetch a binary");
    std::string binary(size, '\0');
    char* start = binary.data();
    check_opencl(api_.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(start),
                                       static_cast<void*>(&start), nullptr),
                 "fetch a binary");
    return binary;
  }

  Handle load_module(const std::string& binary) override {
    const size_t size = binary.size();
    const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
    cl_program program =
        api_.clCreateProgramWithBinary(context(), 1, &device_, &size, &start, nullptr, nullptr);
    if (!program ||
        api_.clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr) == CL_SUCCESS)
      return program;
    api_.clReleaseProgram(program);
    return nullptr;
  }
  Handle find_function(Handle module, const std::string& name) override {
    return api_.clCreateKernel(static_cast<cl_program>(module), name.c_str(), nullptr);
  }

  void launch(const Launching& launching, Handle stream) override {
    auto* kernel = static_cast<cl_kernel>(launching.function);
    SmallVector<int64_t, 128> words{launching.first_block};
    cl_uint place = 0;
    for (const int64_t pointer : launching.pointers) {
      const auto [buffer, offset] = locate(std::bit_cast<void*>(pointer));
      check_opencl(api_.clSetKernelArg(kernel, place++, sizeof(cl_mem), static_cast<const void*>(&buffer)),
                   "pass a buffer");
      words.push_back(static_cast<int64_t>(offset));
    }
    words.append(launching.integers);
    check_opencl(api_.clSetKernelArg(kernel, place, words.size() * sizeof(int64_t), words.data()),
                 "pass sizes");
    const size_t local = kThreads, global = launching.blocks * local;
    check_opencl(api_.clEnqueueNDRangeKernel(queue_of(stream), kernel, 1, nullptr, &global, &local, 0,
                                             nullptr, nullptr),
                 "launch a kernel");
  }

  void end_launches(Handle stream) override { api_.clFlush(queue_of(stream)); }

  const OpenCl& api_;
  cl_device_id device_;
  cl_context context_ = nullptr;
  std::string options_ = "-cl-std=CL1.2 -w";
  std::map<uintptr_t, std::pair<cl_mem, size_t>> segments_;
  size_t bytes_taken_ = 0;
};

}  // namespace

void open_opencl_platform(Platform& platform) {
  static const OpenCl& api = *new OpenCl;
  platform.libraries.emplace_back("loader", api.library.path);
  cl_uint count = 0;
  api.clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl_platform_id> drivers(count);
  if (count > 0) api.clGetPlatformIDs(count, drivers.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id driver : drivers) {
    if (api.clGetDeviceIDs(driver, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    api.clGetDeviceIDs(driver, CL_DEVICE_TYPE_ALL, count, devices.data() + devices.size() - count, nullptr);
  }
  if (devices.empty()) fail("{} finds no device: {}", api.library.path, kInstallOpenCl);
  std::ranges::stable_partition(devices, [](cl_device_id device) { return is_graphics(api, device); });
  for (cl_device_id device : devices) {
    if (const char* lacked = shortcoming_of(api, device)) {
      platform.problems.push_back(fmt::format("{} lacks {}", api.text(device, CL_DEVICE_NAME), lacked));
    } else {
      platform.devices.push_back(new OpenClGpu(static_cast<int>(platform.devices.size()), api, device));
    }
  }
  platform.vendor = "opencl";
}

}  // namespace rushlight::gpu
