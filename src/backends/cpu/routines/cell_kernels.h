// The gates of recurrent layers, for one step. src/ops/layers/recurrent.cpp defines what they compute.
#pragma once

#include "backends/cpu/routines/matrix.h"

namespace rushlight::cpu {

/// Some units of some rows of the batch. Each matrix starts at row and unit 0 and has a unit column stride;
/// where it has gates, they lie `hidden` apart.
struct CellBlock {
  Range rows, units;
  int64_t hidden;
};

struct CellKernels {
  using In = Matrix<const float>;
  using Out = Matrix<float>;

  void (*lstm)(const CellBlock& block, In totals, In cell_before, Out cell, Out state);
  /// The state's gradient is `direct` plus `carried`. The cell's is moved back a step, in place.
  void (*lstm_backward)(const CellBlock& block, In totals, In cell_before, In cell, In direct, In carried,
                        Out cell_gradient, Out slopes);
  void (*gru)(const CellBlock& block, In from_input, In from_state, In before, Out state);
  /// Leaves in `carried` the part of the earlier state's gradient that bypasses the weight.
  void (*gru_backward)(const CellBlock& block, In from_input, In from_state, In before, In direct,
                       Out carried, Out of_input, Out of_state);
};

const CellKernels& cell_kernels();

}  // namespace rushlight::cpu
