// All that differs between CUDA, HIP and OpenCL. No dialect needs a header.
#include <array>

#include "backends/gpu/code.h"
#include "base/error.h"

namespace rushlight::gpu {
namespace {

constexpr std::string_view kCudaStart = R"(typedef long long i64;
typedef unsigned long long u64;
#define FUNCTION static __device__ inline
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define GLOBAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define THREAD ((int)threadIdx.x)
#define GROUP blockIdx.x
#define BARRIER __syncthreads()
#define FULL_BARRIER __syncthreads()
#define UNROLL _Pragma("unroll")
#define rl_float(bits) __uint_as_float(bits)
#define rl_float_bits(x) __float_as_uint(x)
#define rl_double(bits) __longlong_as_double((i64)(bits))
#define rl_double_bits(x) ((u64)__double_as_longlong(x))
#define rl_mul_high(a, b) __umulhi(a, b)
#define rl_swap32(at, seen, wanted) atomicCAS(at, seen, wanted)
#define rl_swap64(at, seen, wanted) atomicCAS(at, seen, wanted)
#define ADD_FLOAT(at, x) atomicAdd(at, x)
#define ADD_INT64(at, x) atomicAdd((u64*)(at), (u64)(x))
#define MATH32(name) name##f
#define MATH64(name) name
)";

constexpr std::string_view kHipStart = R"(typedef long long i64;
typedef unsigned long long u64;
#define FUNCTION static __attribute__((device)) inline
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) void
#define GLOBAL
#define SHARED __attribute__((shared))
#define RESTRICT __restrict__
#define THREAD ((int)__builtin_amdgcn_workitem_id_x())
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER                                            \
  do {                                                     \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
    __builtin_amdgcn_s_barrier();                          \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"); \
  } while (0)
#define FULL_BARRIER BARRIER
#define UNROLL _Pragma("unroll")
#define rl_float(bits) __builtin_bit_cast(float, (unsigned)(bits))
#define rl_float_bits(x) __builtin_bit_cast(unsigned, (float)(x))
#define rl_double(bits) __builtin_bit_cast(double, (u64)(bits))
#define rl_double_bits(x) __builtin_bit_cast(u64, (double)(x))
#define rl_mul_high(a, b) ((unsigned)((u64)(a) * (b) >> 32))
#define rl_swap32(at, seen, wanted) rl_swap(at, seen, wanted)
#define rl_swap64(at, seen, wanted) rl_swap(at, seen, wanted)
#define ADD_INT64(at, x) __atomic_fetch_add((u64*)(at), (u64)(x), __ATOMIC_RELAXED)
#define MATH32(name) __ocml_##name##_f32
#define MATH64(name) __ocml_##name##_f64
template <class T>
FUNCTION T rl_swap(T* at, T seen, T wanted) {
  __atomic_compare_exchange_n(at, &seen, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return seen;
}
)";

constexpr std::string_view kOpenClStart = R"(#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#define FUNCTION static inline
#define KERNEL __kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define GLOBAL __global
#define SHARED __local
#define RESTRICT restrict
#define THREAD ((int)get_local_id(0))
#define GROUP get_group_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define FULL_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define UNROLL
#define rl_float(bits) as_float((uint)(bits))
#define rl_float_bits(x) as_uint((float)(x))
#define rl_double(bits) as_double((ulong)(bits))
#define rl_double_bits(x) as_ulong((double)(x))
#define rl_mul_high(a, b) mul_hi((uint)(a), (uint)(b))
#define rl_swap32(at, seen, wanted) atomic_cmpxchg(at, seen, wanted)
#define rl_swap64(at, seen, wanted) atom_cmpxchg(at, seen, wanted)
#define ADD_INT64(at, x) atom_add(at, x)
#define MATH32(name) name
#define MATH64(name) name
)";

/// ROCm's own headers declare these too, but plain clang has none.
std::string hip_math_declarations() {
  std::string text;
  const auto declare = [&](std::string_view name, int count) {
    for (const auto& [type, bits] : {std::pair("float", 32), std::pair("double", 64)}) {
      text += fmt::format("extern \"C\" __attribute__((device)) {0} __ocml_{1}_f{2}({0}", type, name, bits);
      for (int operand = 1; operand < count; ++operand) text += fmt::format(", {}", type);
      text += ");\n";
    }
  };
  for (const char* name : {"fabs", "floor", "ceil", "trunc", "rint", "sqrt", "exp", "expm1", "log", "log1p",
                           "sin", "cos", "tan", "tanh", "erf"})
    declare(name, 1);
  for (const char* name : {"fmod", "pow", "atan2"}) declare(name, 2);
  declare("fma", 3);
  return text;
}

}  // namespace

const std::string& prelude(Dialect dialect) {
  static const auto& preludes =
      *new std::array{std::string(kCudaStart) + scalar_functions(),
                      std::string(kHipStart) + hip_math_declarations() + scalar_functions(),
                      std::string(kOpenClStart) + scalar_functions()};
  return preludes[static_cast<int>(dialect)];
}

std::string kernel_text(Dialect dialect, const Code& code) {
  std::string parameters, start;
  size_t words = 1;
  const auto add_pointer = [&](const Code::Pointer& pointer) {
    const char* const constness = pointer.is_written ? "" : "const ";
    const char* const promise = pointer.is_shared_by_threads ? "" : "RESTRICT ";
    const std::string type = fmt::format("GLOBAL {}{}*", constness, type_text(pointer.dtype));
    if (dialect != Dialect::OpenCl) {
      parameters += fmt::format("{} {}{}, ", type, promise, pointer.name);
      return;
    }
    // An OpenCL argument is a whole buffer, never an address within one.
    parameters += fmt::format("GLOBAL {}char* {}{}_whole, ", constness, promise, pointer.name);
    start += fmt::format("  {0} const {1} = ({0})({1}_whole + given.w[{2}]);\n", type, pointer.name, words++);
  };
  std::ranges::for_each(code.pointers, add_pointer);
  if (code.has_table) add_pointer({"table", DType::Int64, false, false});
  for (size_t index = 0; index < code.integers.size(); ++index) {
    const auto& [name, is_long] = code.integers[index];
    start += fmt::format("  const {0} {1} = ({0}){2}[{3}];\n", is_long ? "i64" : "idx", name,
                         code.has_table ? "table" : "given.w", code.has_table ? index : words++);
  }
  return fmt::format(
      "typedef struct {{ i64 w[{1}]; }} {0}_words;\n"
      "#define DIVIDE(n, by) {2}\n"
      "KERNEL {0}({3}{0}_words given) {{\n"
      "  typedef {4} idx;\n"
      "  const idx BLOCK = (idx)given.w[0] + (idx)GROUP;\n"
      "{5}{6}}}\n"
      "#undef DIVIDE\n",
      code.name, words, code.is_wide ? "((n) / by)" : "rl_divide(n, by##_magic)", parameters,
      code.is_wide ? "i64" : "int", start, code.body);
}

std::string program_text(Dialect dialect, std::span<const Code* const> codes) {
  std::string text = prelude(dialect);
  for (const Code* code : codes) text += "\n" + kernel_text(dialect, *code);
  return text;
}

}  // namespace rushlight::gpu
