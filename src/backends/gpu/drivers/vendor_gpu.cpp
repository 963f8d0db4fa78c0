// The device `cuda`, on NVIDIA's driver or on AMD's HIP.
#include <fmt/format.h>

#include <array>

#include "backends/gpu/devices.h"
#include "backends/gpu/drivers/vendor_libraries.h"
#include "runtime/cache/entry.h"

namespace rushlight::gpu {
namespace {

using namespace vendor;

class VendorGpu final : public Gpu {
 public:
  VendorGpu(int index, const Driver& driver, const Compiler& compiler, Platform& platform)
      : Gpu(DeviceKind::Cuda, index, driver.is_cuda ? Dialect::Cuda : Dialect::Hip),
        driver_(driver),
        compiler_(compiler),
        platform_(platform) {
    constexpr const char* kDoing = "describe a device";
    driver.check(driver.device(&device_, index), kDoing);
    std::array<char, kHipNameBytes> name{};
    driver.check(driver.device_name(name.data(), name.size() - 1, device_), kDoing);
    size_t bytes = 0;
    driver.check(driver.device_bytes(&bytes, device_), kDoing);
    const auto attribute = [&](Constant which) {
      int value = 0;
      driver.check(driver.attribute(&value, driver[which], device_), kDoing);
      return value;
    };
    properties = {name.data(),
                  "",
                  static_cast<int64_t>(bytes),
                  attribute(kComputeUnits),
                  attribute(kWarpSize),
                  attribute(kMajor),
                  attribute(kMinor)};
    properties.architecture =
        driver.is_cuda ? fmt::format("sm_{}{}", properties.major, properties.minor) : hip_architecture();
    options_ = compiler.options_for(properties.architecture);
    has_graphs_ = cache::setting("RUSHLIGHT_GPU_GRAPHS") != "0";
  }

  bool has_gemm(DType dtype) override {
    std::optional<bool>& known = has_gemm_[static_cast<int>(dtype)];
    if (!known) known = load_blas() && tries_gemm(dtype);
    return *known;
  }

  void* obtain(size_t bytes) override {
    void* memory = nullptr;
    return unless_full(active().allocate(&memory, bytes)) ? memory : nullptr;
  }
  void give_back(void* memory) override { driver_.check(active().free(memory), "free memory"); }

  std::pair<size_t, size_t> memory_left() override {
    std::pair<size_t, size_t> bytes;
    driver_.check(active().memory_left(&bytes.first, &bytes.second), "measure memory");
    return bytes;
  }

 private:
  /// Makes this the calling thread's device. Another library may have chosen its own since the last call.
  const Driver& active() {
    if (driver_.is_cuda && !context_)
      driver_.check(driver_.retain_context(&context_, device_), "open a device");
    driver_.check(driver_.is_cuda ? driver_.set_context(context_) : driver_.set_device(index),
                  "select a device");
    return driver_;
  }

  bool unless_full(int status) const {
    if (status != driver_[kOutOfMemory]) driver_.check(status, "allocate memory");
    return status == 0;
  }

  std::string hip_architecture() const {
    std::vector<char> bytes(kMostHipPropertyBytes + 1);
    driver_.check(driver_.device_properties(bytes.data(), index), "describe a device");
    const size_t start = std::string_view(bytes.data(), bytes.size()).find("gfx", kHipNameBytes);
    if (start == std::string_view::npos)
      fail("{} does not name the architecture of {}", driver_.library.path, properties.name);
    return &bytes[start];
  }

  void* obtain_pinned(size_t bytes) override {
    void* memory = nullptr;
    return unless_full(active().allocate_pinned(&memory, bytes, driver_[kPortable])) ? memory : nullptr;
  }
  void give_back_pinned(void* memory) override {
    driver_.check(active().free_pinned(memory), "free pinned memory");
  }

  void start_copy(Copy kind, void* to, const void* from, size_t bytes, Handle stream) override {
    auto* const start = kind == Copy::Upload     ? driver_.upload
                        : kind == Copy::Download ? driver_.download
                                                 : driver_.copy;
    active();
    driver_.check(start(to, from, bytes, stream), "copy memory");
  }

  Handle create_stream(int priority) override {
    Handle stream = nullptr;
    driver_.check(active().create_stream(&stream, driver_[kNonBlocking], priority), "create a stream");
    return stream;
  }
  void wait_for_stream(Handle stream) override {
    driver_.check(active().wait_for_stream(stream), "wait for a stream");
  }
  void hold_stream(Handle stream, Handle event) override {
    driver_.check(active().hold_stream(stream, event, 0), "order two streams");
  }

  Handle record_event(Handle stream, bool is_timed) override {
    Handle event = nullptr;
    driver_.check(active().create_event(&event, is_timed ? 0 : driver_[kUntimed]), "create an event");
    driver_.check(driver_.record_event(event, stream), "record an event");
    return event;
  }
  void destroy_event(Handle event) noexcept override { driver_.destroy_event(event); }
  bool is_event_done(Handle event) override {
    const int status = active().query_event(event);
    if (status != driver_[kNotReady]) driver_.check(status, "query an event");
    return status == 0;
  }
  void wait_for_event(Handle event) override {
    driver_.check(active().wait_for_event(event), "wait for an event");
  }
  double milliseconds_between(Handle first, Handle second) override {
    float milliseconds = 0;
    driver_.check(active().elapsed_time(&milliseconds, first, second), "time two events");
    return milliseconds;
  }

  std::string compiler_identity() override {
    // hipRTC's own version never changes.
    return fmt::format("{}; {}; {}", compiler_.description, driver_.is_cuda ? 0 : driver_.whole_version,
                       fmt::join(options_, " "));
  }
  std::string compile(const std::string& source) override { return compiler_.run(source, options_); }
  bool compiles_in_parallel() const override { return driver_.is_cuda; }

  Handle load_module(const std::string& binary) override {
    Handle module = nullptr;
    // Either driver may read the binary only when a kernel is first used.
    const int status = active().load_module(&module, binaries_.emplace_back(binary).c_str());
    if (status != 0) binaries_.pop_back();
    if (status == driver_[kOutOfMemory]) driver_.check(status, "load kernels");
    return status == 0 ? module : nullptr;
  }
  Handle find_function(Handle module, const std::string& name) override {
    Handle function = nullptr;
    return active().find_function(&function, module, name.c_str()) == 0 ? function : nullptr;
  }

  void launch(const Launching& launching, Handle stream) override {
    active();
    if (!launching.function) {
      Gemm gemm{};
      std::memcpy(&gemm, launching.integers.data(), sizeof(gemm));
      const int status = multiply(gemm, launching.pointers, stream);
      if (status != 0)
        fail("{} failed with status {}; RUSHLIGHT_GPU_BLAS=0 does without it", blas_->library.path, status);
      return;
    }
    SmallVector<int64_t, 128> words{launching.first_block};
    words.append(launching.integers);
    SmallVector<void*, 64> arguments;
    for (const int64_t& pointer : launching.pointers) arguments.push_back(const_cast<int64_t*>(&pointer));
    arguments.push_back(words.data());
    driver_.check(driver_.launch(launching.function, launching.blocks, 1, 1, kThreads, 1, 1, 0, stream,
                                 arguments.data(), nullptr),
                  "launch a kernel");
  }

  Handle capture(Handle stream, const std::function<void()>& body) override {
    if (active().begin_capture(stream, driver_[kRelaxedCapture]) != 0) return nullptr;
    bool is_whole = true;
    try {
      body();
    } catch (const Error&) {
      is_whole = false;  // If capturing was not the cause, launching raises it again.
    }
    Handle captured = nullptr, graph = nullptr;
    if (driver_.end_capture(stream, &captured) != 0) return nullptr;
    is_whole = is_whole && driver_.instantiate(&graph, captured, 0) == 0;
    driver_.destroy_captured(captured);
    return is_whole ? graph : nullptr;
  }
  void launch_graph(Handle graph, Handle stream) override {
    driver_.check(active().launch_graph(graph, stream), "launch a graph");
  }
  void destroy_graph(Handle graph) override {
    if (!driver_.is_cuda) wait_for_all();  // Only CUDA promises to let a running graph finish.
    active().destroy_graph(graph);
  }

  bool load_blas() {
    if (std::exchange(has_sought_blas_, true)) return blas_.has_value();
    try {
      if (cache::setting("RUSHLIGHT_GPU_BLAS") == "0") fail("RUSHLIGHT_GPU_BLAS is 0");
      platform_.libraries.emplace_back("BLAS for " + name_of(this),
                                       blas_.emplace(driver_, properties.architecture).library.path);
    } catch (const Error& error) {
      platform_.libraries.emplace_back("BLAS for " + name_of(this), fmt::format("none ({})", error.what()));
    }
    return blas_.has_value();
  }

  /// Older GPUs lack some dtypes, which only a call reveals.
  bool tries_gemm(DType dtype) {
    constexpr int64_t kSide = 8, kBytes = kSide * kSide * sizeof(double);
    const DeviceMemory memory(*this, 2 * kBytes, DeviceAllocator::Use::Table);
    const auto start = reinterpret_cast<intptr_t>(memory.data());
    constexpr Gemm::Matrix kDense{0, kSide, 0};
    active();
    const int status =
        multiply({static_cast<int64_t>(dtype), 0, kSide, kSide, kSide, 1, kDense, kDense, kDense},
                 Ints{start, start, start + kBytes}, current_stream().use());
    return status == 0;
  }

  int multiply(const Gemm& gemm, IntSpan pointers, Handle stream) {
    constexpr size_t kWorkspaceBytes = size_t{32} << 20;
    if (!blas_) return -1;
    auto& [workspace, handle] = blas_handles_[stream];
    if (!handle) {
      workspace = DeviceMemory(*this, kWorkspaceBytes, DeviceAllocator::Use::Table);
      handle = blas_->handle_for(stream, workspace.data(), kWorkspaceBytes);
    }
    return handle ? blas_->multiply(handle, gemm, pointers) : -1;
  }

  const Driver& driver_;
  const Compiler& compiler_;
  Platform& platform_;
  int device_ = 0;
  Handle context_ = nullptr;
  std::vector<std::string> options_;
  std::deque<std::string> binaries_;
  bool has_sought_blas_ = false;
  std::optional<Blas> blas_;
  std::array<std::optional<bool>, kDTypeCount> has_gemm_;
  std::map<Handle, std::pair<DeviceMemory, Handle>> blas_handles_;  // By stream.
};

}  // namespace

void open_vendor_platform(Dialect dialect, Platform& platform) {
  // Like the devices, the libraries are never destroyed.
  static auto& drivers = *new std::deque<Driver>;
  static auto& compilers = *new std::deque<Compiler>;
  const Driver& driver = drivers.emplace_back(dialect);
  platform.libraries.emplace_back(
      "driver", fmt::format("{}, version {}.{}", driver.library.path, driver.major, driver.minor));
  int count = 0;
  if (driver.device_count(&count) != 0 || count == 0)
    fail("{} finds no GPU that this user may open", driver.library.path);
  const Compiler& compiler = compilers.emplace_back(dialect, driver.major);
  platform.libraries.emplace_back("compiler",
                                  fmt::format("{}, {}", compiler.library.path, compiler.description));
  std::vector<std::unique_ptr<Gpu>> devices(count);
  for (int index = 0; index < count; ++index)
    devices[index] = std::make_unique<VendorGpu>(index, driver, compiler, platform);
  for (std::unique_ptr<Gpu>& device : devices) platform.devices.push_back(device.release());
  platform.vendor = driver.is_cuda ? "cuda" : "hip";
  platform.version = fmt::format("{}.{}", driver.major, driver.minor);
}

std::string compile_for(Dialect dialect, const std::string& source, const std::string& architecture) {
  const Compiler compiler(dialect, 0);
  return compiler.run(source, compiler.options_for(architecture));
}

}  // namespace rushlight::gpu
