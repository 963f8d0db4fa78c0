// Functions of one floating Value that other families build on. Their derivatives stay finite and exact
// where the derived ones would not.
#pragma once

#include "ops/common.h"

namespace rushlight {

inline void require_one_tensor(Value a, Value b) {
  if (a.is_number() && b.is_number()) fail(ErrorKind::Type, "both operands are numbers; make one a tensor");
}

Value rsqrt(Value x);
Value sigmoid(Value x);
Value log_sigmoid(Value x);
/// log(exp(a) + exp(b)) without overflow, in the base whose natural logarithm is given.
Value log_add_exp(Value a, Value b, double log_base = 1);
/// `x` to the power of 1 / `degree`, for `x` >= 0. The gradient at 0 is 0, which is what a norm wants.
Value root(Value x, double degree);

}  // namespace rushlight
