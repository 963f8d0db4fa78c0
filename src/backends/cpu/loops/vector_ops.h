// The scalar operations on lanes, for every dtype.
//
// Bools are masks, narrow integers are extended to Int32, and half types are Float32 that they can hold.
#pragma once

#include "backends/cpu/loops/vector_builder.h"

namespace rushlight::cpu {

VectorType lane_type(DType dtype);

Lanes constant_lanes(VectorBuilder& builder, DType dtype, Bits bits);

/// What `evaluate` gives in each lane, but for the transcendental functions' error.
Lanes apply_scalar_op(ScalarOp op, DType result, DType operand, const Lanes& a, const Lanes& b = {},
                      const Lanes& c = {});

Lanes cast_lanes(const Lanes& x, DType from, DType to);

/// The type that loads give and stores take, and conversions from and to it.
VectorType memory_type(DType dtype);
Lanes after_load(const Lanes& loaded, DType dtype);
Lanes before_store(const Lanes& x, DType dtype);

}  // namespace rushlight::cpu
