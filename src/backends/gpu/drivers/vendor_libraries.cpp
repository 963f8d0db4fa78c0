#include "backends/gpu/drivers/vendor_libraries.h"

#include <filesystem>

#include "backends/gpu/devices.h"
#include "runtime/cache/entry.h"

// These use `library`, `is_cuda` and `mend`.
#define RUSHLIGHT_BIND_SHARED(ours, cuda, hip, ...) library.bind(ours, is_cuda ? #cuda : #hip, mend);
#define RUSHLIGHT_BIND_OWN(ours, theirs, ...) library.bind(ours, #theirs, mend);

namespace rushlight::gpu::vendor {
namespace {

constexpr int kOldestCuda = 11, kNewestCuda = 13, kOldestRocm = 5, kNewestRocm = 6;

/// Newest first.
std::vector<std::string> numbered(std::string_view stem, int oldest, int newest) {
  std::vector<std::string> names;
  for (int number = std::max(newest, oldest); number >= oldest; --number)
    names.push_back(fmt::format("{}.so.{}", stem, number));
  return names;
}

/// What a compiler makes runs on drivers of its own major version and later.
std::vector<std::string> compiler_names(bool is_cuda, int release) {
  if (is_cuda) {
    std::vector<std::string> names = numbered("libnvrtc", kOldestCuda, release == 0 ? kNewestCuda : release);
    names.back() += ".2";
    return names;
  }
  // Before ROCm 5.3 the compiler was part of the runtime.
  std::vector<std::string> names =
      numbered("libhiprtc", release == 0 ? kOldestRocm : release, release == 0 ? kNewestRocm : release);
  if (release <= kOldestRocm) names.emplace_back("libamdhip64.so.5");
  return names;
}

/// NVRTC asks for this by its bare name, which finds it in a Python package only if it is already loaded.
void load_builtins_beside(const std::string& path) {
  std::error_code error;
  for (std::filesystem::directory_iterator next(std::filesystem::path(path).parent_path(), error), end;
       !error && next != end; next.increment(error)) {
    if (next->path().filename().string().starts_with("libnvrtc-builtins.so.")) Library({next->path()}, {});
  }
}

/// rocBLAS ends the process on a GPU for which it has no kernels.
bool has_rocblas_kernels(const std::string& path, const std::string& architecture) {
  const std::string chosen = cache::setting("ROCBLAS_TENSILE_LIBPATH"),
                    name = architecture.substr(0, architecture.find(':'));
  const std::filesystem::path folder =
      chosen.empty() ? std::filesystem::path(path).parent_path() / "rocblas" : std::filesystem::path(chosen);
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    if (next->path().filename().string().find(name) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::vector<std::string> folders_for(bool is_cuda) {
  std::vector<std::string> folders = extra_library_folders();
  for (const char* name : is_cuda ? std::vector{"CUDA_HOME", "CUDA_PATH"} : std::vector{"ROCM_PATH"}) {
    if (const std::string root = cache::setting(name); !root.empty())
      folders.push_back(root + (is_cuda ? "/lib64" : "/lib"));
  }
  folders.emplace_back(is_cuda ? "/usr/local/cuda/lib64" : "/opt/rocm/lib");
  return folders;
}

Driver::Driver(Dialect dialect)
    : is_cuda(dialect == Dialect::Cuda),
      library(is_cuda ? std::vector<std::string>{"libcuda.so.1"}
                      : numbered("libamdhip64", kOldestRocm, kNewestRocm),
              is_cuda ? std::vector<std::string>() : folders_for(false)) {
  const char* const mend = is_cuda ? "for an NVIDIA GPU, install its driver, version 470 or later"
                                   : "for an AMD GPU, install the HIP runtime of ROCm 5 or 6";
  if (!library) fail("{}: {}", library.problem, mend);
  RUSHLIGHT_DRIVER_FUNCTIONS(RUSHLIGHT_BIND_SHARED)
  if (is_cuda) {
    RUSHLIGHT_CUDA_FUNCTIONS(RUSHLIGHT_BIND_OWN)
  } else {
    RUSHLIGHT_HIP_FUNCTIONS(RUSHLIGHT_BIND_OWN)
  }
  const int status = initialize(0);
  if (status == (*this)[kNoDevice] || (status != 0 && !is_cuda))
    fail("{} finds no {} GPU that this user may open", library.path, is_cuda ? "NVIDIA" : "AMD");
  check(status, "start the driver");
  check(version(&whole_version), "ask the driver's version");
  major = whole_version / (is_cuda ? 1000 : 10'000'000);
  minor = whole_version / (is_cuda ? 10 : 100'000) % 100;
  if (major < (is_cuda ? kOldestCuda : kOldestRocm))
    fail("{} is too old, at version {}.{}; {}", library.path, major, minor, mend);
}

void Driver::check(int status, const char* doing) const {
  if (status == 0) return;
  const char* text = is_cuda ? nullptr : hip_error_text(status);
  if (is_cuda) cuda_error_text(status, &text);
  fail(status == (*this)[kOutOfMemory] ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
       "{} error {}, when trying to {}: {}", is_cuda ? "CUDA" : "HIP", status, doing,
       text ? text : "unknown error");
}

Compiler::Compiler(Dialect dialect, int release)
    : is_cuda(dialect == Dialect::Cuda), library(compiler_names(is_cuda, release), folders_for(is_cuda)) {
  const std::string mend = is_cuda
                               ? fmt::format("install NVRTC, as with `pip install nvidia-cuda-nvrtc-cu{}`",
                                             release == kOldestCuda ? 11 : 12)
                               : "install hipRTC, which comes with ROCm's HIP runtime";
  if (!library) fail("{}: {}", library.problem, mend);
  RUSHLIGHT_COMPILER_FUNCTIONS(RUSHLIGHT_BIND_SHARED)
  if (is_cuda) {
    RUSHLIGHT_NVRTC_FUNCTIONS(RUSHLIGHT_BIND_OWN)
    load_builtins_beside(library.path);
  }
  int major = 0, minor = 0;
  version(&major, &minor);
  // Patch releases share a version, but not a size.
  std::error_code ignored;
  description = fmt::format("{} {}.{} of {} bytes", is_cuda ? "NVRTC" : "hipRTC", major, minor,
                            std::filesystem::file_size(library.path, ignored));
}

std::vector<std::string> Compiler::options_for(const std::string& architecture) const {
  if (!is_cuda) return {"--gpu-architecture=" + architecture, "-O3", "-ffp-contract=off"};
  int count = 0;
  architecture_count(&count);
  std::vector<int> known(count);
  architectures(known.data());
  const int wanted = std::stoi(architecture.substr(architecture.find('_') + 1));
  std::erase_if(known, [&](int other) { return other > wanted; });
  if (known.empty())
    fail("{} no longer compiles for {}; remove it, and `pip install nvidia-cuda-nvrtc-cu12`", library.path,
         architecture);
  // For a GPU that is newer than the compiler, the driver finishes the work.
  const int best = std::ranges::max(known);
  return {fmt::format("--gpu-architecture={}_{}", best == wanted ? "sm" : "compute", best), "--fmad=false"};
}

std::string Compiler::run(const std::string& source, const std::vector<std::string>& options) const {
  void* program = nullptr;
  if (create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr) != 0)
    fail("{} cannot start", description);
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, destroy);
  const auto fetch = [&](auto* size_of, auto* contents_of) {
    size_t size = 0;
    std::string contents(size_of(program, &size) == 0 ? size : 0, '\0');
    if (!contents.empty()) contents_of(program, contents.data());
    return contents;
  };
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  if (const int status = compile(program, static_cast<int>(words.size()), words.data()))
    fail("{} failed with error {}: {:.4000}", description, status, fetch(log_size, log).c_str());
  return options[0].find("compute_") == std::string::npos ? fetch(binary_size, binary)
                                                          : fetch(assembly_size, assembly);
}

Blas::Blas(const Driver& driver, const std::string& architecture)
    : library(driver.is_cuda                ? numbered("libcublas", kOldestCuda, driver.major)
              : driver.major == kOldestRocm ? numbered("librocblas", 0, 3)
                                            : numbered("librocblas", 4, 4),
              folders_for(driver.is_cuda)),
      driver_(driver) {
  const bool is_cuda = driver.is_cuda;
  const char* const mend = is_cuda ? "for faster matrix products, `pip install nvidia-cublas-cu12`"
                                   : "for faster matrix products, install rocBLAS";
  if (!library) fail("{}: {}", library.problem, mend);
  RUSHLIGHT_BLAS_FUNCTIONS(RUSHLIGHT_BIND_SHARED)
  if (is_cuda) {
    RUSHLIGHT_CUBLAS_FUNCTIONS(RUSHLIGHT_BIND_OWN)
  } else {
    RUSHLIGHT_ROCBLAS_FUNCTIONS(RUSHLIGHT_BIND_OWN)
    if (!has_rocblas_kernels(library.path, architecture))
      fail("{} has no kernels for {}", library.path, architecture);
  }
}

void* Blas::handle_for(void* stream, void* workspace, size_t bytes) const {
  void* handle = nullptr;
  return create(&handle) == 0 && set_stream(handle, stream) == 0 &&
                 set_workspace(handle, workspace, bytes) == 0
             ? handle
             : nullptr;
}

int Blas::multiply(void* handle, const Gemm& gemm, IntSpan pointers) const {
  static constexpr float kSingles[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto dtype = static_cast<DType>(gemm.input_dtype);
  const bool is_double = dtype == DType::Float64;
  const auto factor = [&](int64_t value) {
    return is_double ? static_cast<const void*>(kDoubles + value) : kSingles + value;
  };
  const int result = driver_[is_double ? kFloat64 : kFloat32],
            compute = driver_[is_double ? kCompute64 : kCompute32];
  const int input = dtype == DType::Float16    ? driver_[kFloat16]
                    : dtype == DType::BFloat16 ? driver_[kBFloat16]
                                               : result;
  const auto form = [&](const Gemm::Matrix& matrix) {
    return driver_[matrix.is_transposed != 0 ? kTransposed : kAsItIs];
  };
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  void* const c = std::bit_cast<void*>(pointers[2]);
  const auto call = [&](auto* function, auto... rest) {
    return function(handle, form(gemm.a), form(gemm.b), narrow(gemm.rows), narrow(gemm.columns),
                    narrow(gemm.depth), factor(1), std::bit_cast<void*>(pointers[0]), input,
                    narrow(gemm.a.leading_stride), gemm.a.batch_stride, std::bit_cast<void*>(pointers[1]),
                    input, narrow(gemm.b.leading_stride), gemm.b.batch_stride, factor(gemm.adds), c, result,
                    narrow(gemm.c.leading_stride), gemm.c.batch_stride, rest...);
  };
  if (driver_.is_cuda) return call(cuda_gemm, narrow(gemm.batch), compute, driver_[kAnyAlgorithm]);
  return call(hip_gemm, c, result, narrow(gemm.c.leading_stride), gemm.c.batch_stride, narrow(gemm.batch),
              compute, driver_[kAnyAlgorithm], 0, 0U);
}

}  // namespace rushlight::gpu::vendor
