// All that we declare of NVIDIA's and AMD's libraries. The two differ only in names, so each row has ours,
// NVIDIA's and AMD's. tests/gpu/vendor_headers.cpp checks every row against the real headers.
#pragma once

#include <cstddef>

// A function returns 0 or an error's code. Handles and device addresses are pointers; enumerations are ints.
// clang-format off
#define RUSHLIGHT_DRIVER_FUNCTIONS(ROW) \
  ROW(initialize, cuInit, hipInit, int(unsigned)) \
  ROW(version, cuDriverGetVersion, hipRuntimeGetVersion, int(int*)) \
  ROW(device_count, cuDeviceGetCount, hipGetDeviceCount, int(int*)) \
  ROW(device, cuDeviceGet, hipDeviceGet, int(int*, int)) \
  ROW(device_name, cuDeviceGetName, hipDeviceGetName, int(char*, int, int)) \
  ROW(device_bytes, cuDeviceTotalMem_v2, hipDeviceTotalMem, int(size_t*, int)) \
  ROW(attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int(int*, int, int)) \
  ROW(memory_left, cuMemGetInfo_v2, hipMemGetInfo, int(size_t*, size_t*)) \
  ROW(allocate, cuMemAlloc_v2, hipMalloc, int(void**, size_t)) \
  ROW(free, cuMemFree_v2, hipFree, int(void*)) \
  ROW(allocate_pinned, cuMemHostAlloc, hipHostMalloc, int(void**, size_t, unsigned)) \
  ROW(free_pinned, cuMemFreeHost, hipHostFree, int(void*)) \
  ROW(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, int(void*, const void*, size_t, void*)) \
  ROW(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, int(void*, const void*, size_t, void*)) \
  ROW(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, int(void*, const void*, size_t, void*)) \
  ROW(create_stream, cuStreamCreateWithPriority, hipStreamCreateWithPriority, int(void**, unsigned, int)) \
  ROW(wait_for_stream, cuStreamSynchronize, hipStreamSynchronize, int(void*)) \
  ROW(hold_stream, cuStreamWaitEvent, hipStreamWaitEvent, int(void*, void*, unsigned)) \
  ROW(create_event, cuEventCreate, hipEventCreateWithFlags, int(void**, unsigned)) \
  ROW(record_event, cuEventRecord, hipEventRecord, int(void*, void*)) \
  ROW(query_event, cuEventQuery, hipEventQuery, int(void*)) \
  ROW(wait_for_event, cuEventSynchronize, hipEventSynchronize, int(void*)) \
  ROW(elapsed_time, cuEventElapsedTime, hipEventElapsedTime, int(float*, void*, void*)) \
  ROW(destroy_event, cuEventDestroy_v2, hipEventDestroy, int(void*)) \
  ROW(load_module, cuModuleLoadData, hipModuleLoadData, int(void**, const void*)) \
  ROW(find_function, cuModuleGetFunction, hipModuleGetFunction, int(void**, void*, const char*)) \
  ROW(launch, cuLaunchKernel, hipModuleLaunchKernel, \
      int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**)) \
  ROW(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, int(void*, int)) \
  ROW(end_capture, cuStreamEndCapture, hipStreamEndCapture, int(void*, void**)) \
  ROW(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, int(void**, void*, unsigned long long)) \
  ROW(destroy_captured, cuGraphDestroy, hipGraphDestroy, int(void*)) \
  ROW(launch_graph, cuGraphLaunch, hipGraphLaunch, int(void*, void*)) \
  ROW(destroy_graph, cuGraphExecDestroy, hipGraphExecDestroy, int(void*))

#define RUSHLIGHT_CUDA_FUNCTIONS(ROW) \
  ROW(retain_context, cuDevicePrimaryCtxRetain, int(void**, int)) \
  ROW(set_context, cuCtxSetCurrent, int(void*)) \
  ROW(cuda_error_text, cuGetErrorString, int(int, const char**))

#define RUSHLIGHT_HIP_FUNCTIONS(ROW) \
  ROW(set_device, hipSetDevice, int(int)) \
  ROW(device_properties, hipGetDeviceProperties, int(void*, int)) \
  ROW(hip_error_text, hipGetErrorString, const char*(int))

#define RUSHLIGHT_COMPILER_FUNCTIONS(ROW) \
  ROW(version, nvrtcVersion, hiprtcVersion, int(int*, int*)) \
  ROW(create, nvrtcCreateProgram, hiprtcCreateProgram, int(void**, const char*, const char*, int, const char**, const char**)) \
  ROW(compile, nvrtcCompileProgram, hiprtcCompileProgram, int(void*, int, const char**)) \
  ROW(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, int(void*, size_t*)) \
  ROW(log, nvrtcGetProgramLog, hiprtcGetProgramLog, int(void*, char*)) \
  ROW(binary_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, int(void*, size_t*)) \
  ROW(binary, nvrtcGetCUBIN, hiprtcGetCode, int(void*, char*)) \
  ROW(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, int(void**))

#define RUSHLIGHT_NVRTC_FUNCTIONS(ROW) \
  ROW(assembly_size, nvrtcGetPTXSize, int(void*, size_t*)) \
  ROW(assembly, nvrtcGetPTX, int(void*, char*)) \
  ROW(architecture_count, nvrtcGetNumSupportedArchs, int(int*)) \
  ROW(architectures, nvrtcGetSupportedArchs, int(int*))

#define RUSHLIGHT_BLAS_FUNCTIONS(ROW) \
  ROW(create, cublasCreate_v2, rocblas_create_handle, int(void**)) \
  ROW(set_stream, cublasSetStream_v2, rocblas_set_stream, int(void*, void*)) \
  ROW(set_workspace, cublasSetWorkspace_v2, rocblas_set_workspace, int(void*, void*, size_t))

#define RUSHLIGHT_CUBLAS_FUNCTIONS(ROW) \
  ROW(cuda_gemm, cublasGemmStridedBatchedEx, \
      int(void*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*, int, int, \
          long long, const void*, void*, int, int, long long, int, int, int))

#define RUSHLIGHT_ROCBLAS_FUNCTIONS(ROW) \
  ROW(hip_gemm, rocblas_gemm_strided_batched_ex, \
      int(void*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*, int, int, \
          long long, const void*, const void*, int, int, long long, void*, int, int, long long, int, int, int, int, unsigned))

// Each row has our name, and then each vendor's name and value.
#define RUSHLIGHT_DRIVER_CONSTANTS(ROW) \
  ROW(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2, hipErrorOutOfMemory, 2) \
  ROW(kNoDevice, CUDA_ERROR_NO_DEVICE, 100, hipErrorNoDevice, 100) \
  ROW(kNotReady, CUDA_ERROR_NOT_READY, 600, hipErrorNotReady, 600) \
  ROW(kComputeUnits, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16, hipDeviceAttributeMultiprocessorCount, 63) \
  ROW(kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10, hipDeviceAttributeWarpSize, 87) \
  ROW(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75, hipDeviceAttributeComputeCapabilityMajor, 23) \
  ROW(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76, hipDeviceAttributeComputeCapabilityMinor, 61) \
  ROW(kPortable, CU_MEMHOSTALLOC_PORTABLE, 1, hipHostMallocPortable, 1) \
  ROW(kNonBlocking, CU_STREAM_NON_BLOCKING, 1, hipStreamNonBlocking, 1) \
  ROW(kUntimed, CU_EVENT_DISABLE_TIMING, 2, hipEventDisableTiming, 2) \
  ROW(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2, hipStreamCaptureModeRelaxed, 2)

#define RUSHLIGHT_BLAS_CONSTANTS(ROW) \
  ROW(kAsItIs, CUBLAS_OP_N, 0, rocblas_operation_none, 111) \
  ROW(kTransposed, CUBLAS_OP_T, 1, rocblas_operation_transpose, 112) \
  ROW(kFloat16, CUDA_R_16F, 2, rocblas_datatype_f16_r, 150) \
  ROW(kBFloat16, CUDA_R_16BF, 14, rocblas_datatype_bf16_r, 168) \
  ROW(kFloat32, CUDA_R_32F, 0, rocblas_datatype_f32_r, 151) \
  ROW(kFloat64, CUDA_R_64F, 1, rocblas_datatype_f64_r, 152) \
  ROW(kCompute32, CUBLAS_COMPUTE_32F, 68, rocblas_datatype_f32_r, 151) \
  ROW(kCompute64, CUBLAS_COMPUTE_64F, 70, rocblas_datatype_f64_r, 152) \
  ROW(kAnyAlgorithm, CUBLAS_GEMM_DEFAULT, -1, rocblas_gemm_algo_standard, 0)
// clang-format on

namespace rushlight::gpu::vendor {

struct Constant {
  int cuda, hip;
};

#define RUSHLIGHT_CONSTANT(ours, cuda_name, cuda, hip_name, hip) inline constexpr Constant ours{cuda, hip};
RUSHLIGHT_DRIVER_CONSTANTS(RUSHLIGHT_CONSTANT)
RUSHLIGHT_BLAS_CONSTANTS(RUSHLIGHT_CONSTANT)
#undef RUSHLIGHT_CONSTANT

/// hipDeviceProp_t changes between releases. All that we read of it is a text, which lies after the name.
inline constexpr size_t kMostHipPropertyBytes = 4096, kHipNameBytes = 256;

template <class Function>
using Pointer = Function*;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define RUSHLIGHT_SHARED_MEMBER(ours, cuda, hip, ...) Pointer<__VA_ARGS__> ours = nullptr;
#define RUSHLIGHT_OWN_MEMBER(ours, theirs, ...) Pointer<__VA_ARGS__> ours = nullptr;
// NOLINTEND(bugprone-macro-parentheses)

struct DriverFunctions {
  RUSHLIGHT_DRIVER_FUNCTIONS(RUSHLIGHT_SHARED_MEMBER)
  RUSHLIGHT_CUDA_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
  RUSHLIGHT_HIP_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
};

struct CompilerFunctions {
  RUSHLIGHT_COMPILER_FUNCTIONS(RUSHLIGHT_SHARED_MEMBER)
  RUSHLIGHT_NVRTC_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
};

struct BlasFunctions {
  RUSHLIGHT_BLAS_FUNCTIONS(RUSHLIGHT_SHARED_MEMBER)
  RUSHLIGHT_CUBLAS_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
  RUSHLIGHT_ROCBLAS_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
};

}  // namespace rushlight::gpu::vendor
