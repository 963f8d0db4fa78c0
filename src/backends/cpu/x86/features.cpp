#include "backends/cpu/x86/x86.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include "base/error.h"
#endif

namespace rushlight::cpu::x86 {

#ifdef __x86_64__

bool has_avx2() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}

#else

bool has_avx2() { return false; }
bool has_avx512() { return false; }
MachineCode encode(const VectorProgram&, const Homes&) { fail_internal("x86 code is made only on x86"); }

#endif

}  // namespace rushlight::cpu::x86
