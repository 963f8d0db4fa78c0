// The table of matrix kernels for one target.
#if defined(RUSHLIGHT_MATRIX_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_MATRIX_KERNELS_INL_H
#undef RUSHLIGHT_MATRIX_KERNELS_INL_H
#else
#define RUSHLIGHT_MATRIX_KERNELS_INL_H
#endif

#include "backends/cpu/routines/copies-inl.h"
#include "backends/cpu/routines/dots-inl.h"
#include "backends/cpu/routines/tiles-inl.h"

namespace rushlight::cpu::HWY_NAMESPACE {

template <class T, class B>
constexpr MatrixKernels<T, B> kKernels = {.lanes = kLanes<T>,
                                          .panel_width = kTileVectors* kLanes<T>,
                                          .packing_rows = tile_rows(kTileVectors),
                                          .multiply = multiply<T, B>,
                                          .multiply_and_pack = multiply_and_pack<T, B>,
                                          .multiply_by_dots = multiply_by_dots<T, B>,
                                          .copy = copy<T, B>,
                                          .pack = pack<T, B>};

}  // namespace rushlight::cpu::HWY_NAMESPACE

#endif
