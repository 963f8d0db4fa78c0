// Compiles only if each of our declarations matches the vendor's header. Define CHECK_CUDA, CHECK_HIP or
// CHECK_NCCL.
#include <type_traits>

#include "backends/gpu/drivers/vendor_api.h"
#include "distributed/nccl_api.h"

namespace {

/// An enumeration passes as an int, and a device address as a pointer. What a pointer leads to matters where
/// we declare it.
template <class Ours, class Theirs>
constexpr bool passes_alike() {
  using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (sizeof(Ours) != sizeof(Theirs) || alignof(Ours) != alignof(Theirs) ||
                std::is_class_v<Ours> != std::is_class_v<Theirs> ||
                std::is_floating_point_v<Ours> != std::is_floating_point_v<Theirs>) {
    return false;
  } else if constexpr (!std::is_pointer_v<Ours>) {
    return !std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_void_v<Target>) {
    return true;
  } else {
    return std::is_pointer_v<Theirs> &&
           passes_alike<Target, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  }
}

/// The headers overload some names with templates, so this picks the function of our arity.
template <class Ours>
struct Declared;
template <class Result, class... Ours>
struct Declared<Result(Ours...)> {
  template <class TheirResult, class... Theirs>
  static constexpr bool matches(TheirResult (*)(Theirs...)) {
    return passes_alike<Result, TheirResult>() && (passes_alike<Ours, Theirs>() && ...);
  }
};

static_assert(!Declared<int(int*)>::matches(static_cast<int (*)(long*)>(nullptr)));

}  // namespace

#define CHECK_OWN(ours, theirs, ...) static_assert(Declared<__VA_ARGS__>::matches(&::theirs), #theirs);

#if defined(CHECK_CUDA)
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#define CHECK_SHARED(ours, cuda, hip, ...) CHECK_OWN(ours, cuda, __VA_ARGS__)
#define CHECK_CONSTANT(ours, cuda_name, cuda, hip_name, hip) static_assert((cuda_name) == (cuda));
RUSHLIGHT_CUDA_FUNCTIONS(CHECK_OWN)
RUSHLIGHT_NVRTC_FUNCTIONS(CHECK_OWN)
// C++ programs get an older form of it too, so the C function is named by its type.
#define CHECK_GEMM(ours, theirs, ...) static_assert(Declared<__VA_ARGS__>::matches(kGemm), #theirs);
constexpr cublasStatus_t (*kGemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                  const void*, const void*, cudaDataType, int, long long, const void*,
                                  cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                  long long, int, cublasComputeType_t,
                                  cublasGemmAlgo_t) = &cublasGemmStridedBatchedEx;
RUSHLIGHT_CUBLAS_FUNCTIONS(CHECK_GEMM)
#elif defined(CHECK_HIP)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <rocblas/rocblas.h>

#define CHECK_SHARED(ours, cuda, hip, ...) CHECK_OWN(ours, hip, __VA_ARGS__)
#define CHECK_CONSTANT(ours, cuda_name, cuda, hip_name, hip) static_assert((hip_name) == (hip));
RUSHLIGHT_HIP_FUNCTIONS(CHECK_OWN)
RUSHLIGHT_ROCBLAS_FUNCTIONS(CHECK_OWN)
static_assert(sizeof(hipDeviceProp_t) <= rushlight::gpu::vendor::kMostHipPropertyBytes);
static_assert(offsetof(hipDeviceProp_t, gcnArchName) >= rushlight::gpu::vendor::kHipNameBytes);
#elif defined(CHECK_NCCL)
#include <nccl.h>

#define CHECK_VALUE(ours, theirs, value) static_assert((theirs) == (value));
RUSHLIGHT_NCCL_FUNCTIONS(CHECK_OWN)
RUSHLIGHT_NCCL_CONSTANTS(CHECK_VALUE)
#endif

#ifdef CHECK_SHARED
RUSHLIGHT_DRIVER_FUNCTIONS(CHECK_SHARED)
RUSHLIGHT_COMPILER_FUNCTIONS(CHECK_SHARED)
RUSHLIGHT_BLAS_FUNCTIONS(CHECK_SHARED)
RUSHLIGHT_DRIVER_CONSTANTS(CHECK_CONSTANT)
RUSHLIGHT_BLAS_CONSTANTS(CHECK_CONSTANT)
#endif
