// The matrix kernels for a second operand of a half type, which they widen as they load it.
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/half_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/matrix_kernels-inl.h"

namespace rushlight::cpu::HWY_NAMESPACE {

const MatrixKernels<float, BFloat16>* bfloat16_kernels() { return &kKernels<float, BFloat16>; }
const MatrixKernels<float, Float16>* float16_kernels() { return &kKernels<float, Float16>; }

}  // namespace rushlight::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(bfloat16_kernels);
HWY_EXPORT(float16_kernels);

template <>
const MatrixKernels<float, BFloat16>& matrix_kernels() {
  return *HWY_DYNAMIC_DISPATCH(bfloat16_kernels)();
}

template <>
const MatrixKernels<float, Float16>& matrix_kernels() {
  return *HWY_DYNAMIC_DISPATCH(float16_kernels)();
}

}  // namespace rushlight::cpu
#endif
