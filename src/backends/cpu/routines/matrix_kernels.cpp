#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/matrix_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/matrix_kernels-inl.h"

namespace rushlight::cpu::HWY_NAMESPACE {

const MatrixKernels<float>* float_kernels() { return &kKernels<float, float>; }
const MatrixKernels<double>* double_kernels() { return &kKernels<double, double>; }

void multiply_through_tables(const IndexedProduct& product) {
  IndexedTiles tiles{product};
  cover_with_tiles(tiles);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(float_kernels);
HWY_EXPORT(double_kernels);
HWY_EXPORT(multiply_through_tables);

template <>
const MatrixKernels<float>& matrix_kernels() {
  return *HWY_DYNAMIC_DISPATCH(float_kernels)();
}

template <>
const MatrixKernels<double>& matrix_kernels() {
  return *HWY_DYNAMIC_DISPATCH(double_kernels)();
}

void multiply_indexed(const IndexedProduct& product) {
  HWY_DYNAMIC_DISPATCH(multiply_through_tables)(product);
}

}  // namespace rushlight::cpu
#endif
