// Arithmetic on Values that reads as mathematics: it broadcasts and promotes as PyTorch does.
#pragma once

#include <optional>

#include "graph/primitives.h"

namespace rushlight {

/// What integers become in true division and the like, and what Python floats become.
DType default_float();
void set_default_float(DType dtype);

/// Sets this thread's default float while an operator is traced again, to what it was when it was called.
class DefaultFloatScope {
 public:
  explicit DefaultFloatScope(DType dtype);
  DefaultFloatScope(const DefaultFloatScope&) = delete;
  DefaultFloatScope& operator=(const DefaultFloatScope&) = delete;
  ~DefaultFloatScope();

 private:
  std::optional<DType> outer_;
};

/// PyTorch's rule: tensors with dimensions outrank 0-d ones, which outrank numbers, within each of the
/// categories bool, integer and floating. Skips operands that are none.
DType result_type(const Values& operands);
/// Sizes that do not broadcast are the user's error.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The value of a literal; nothing for what is only known at run time.
std::optional<double> literal_of(Value x);

Value full(const Shape& shape, Value value, DType dtype);
inline Value full_like(Value x, Value value) { return full(x.shape(), value, x.dtype()); }
inline Value zeros_like(Value x) { return full_like(x, 0); }
/// Each element's int64 coordinate in `dim`.
Value coordinates(const Shape& shape, int64_t dim);

/// Casts integers and bool to the default float.
Value to_floating(Value x);
/// Casts half types to float32.
Value widen(Value x);

/// Promotes, broadcasts and applies a ScalarOp of two operands. A dtype that it refuses is the user's error.
/// Arithmetic on half types keeps a number's float32 precision, and on two numbers it gives a number.
Value binary(ScalarOp op, Value a, Value b);

/// For bool, + is or and * is and.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
/// True division.
Value operator/(Value a, Value b);
Value operator-(Value x);
inline Value operator&(Value a, Value b) { return binary(ScalarOp::And, a, b); }
inline Value operator|(Value a, Value b) { return binary(ScalarOp::Or, a, b); }
inline Value operator^(Value a, Value b) { return binary(ScalarOp::Xor, a, b); }
Value operator~(Value x);
inline Value operator<(Value a, Value b) { return binary(ScalarOp::Less, a, b); }
inline Value operator<=(Value a, Value b) { return binary(ScalarOp::LessEqual, a, b); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value equal(Value a, Value b) { return binary(ScalarOp::Equal, a, b); }
inline Value not_equal(Value a, Value b) { return binary(ScalarOp::NotEqual, a, b); }
/// NaN wins, and ties share the gradient.
inline Value maximum(Value a, Value b) { return binary(ScalarOp::Max, a, b); }
inline Value minimum(Value a, Value b) { return binary(ScalarOp::Min, a, b); }
/// A literal exponent such as 2, 3, -1 or 0.5 becomes products and roots.
Value pow(Value base, Value exponent);
bool is_special_exponent(double exponent);
Value where(Value condition, Value a, Value b);

Value abs(Value x);
/// -1, 0 or 1; 0 for NaN.
Value sign(Value x);
inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value sqrt(Value x) { return pointwise(ScalarOp::Sqrt, to_floating(x)); }
inline Value exp(Value x) { return pointwise(ScalarOp::Exp, to_floating(x)); }
inline Value expm1(Value x) { return pointwise(ScalarOp::Expm1, to_floating(x)); }
inline Value log(Value x) { return pointwise(ScalarOp::Log, to_floating(x)); }
inline Value log1p(Value x) { return pointwise(ScalarOp::Log1p, to_floating(x)); }
inline Value sin(Value x) { return pointwise(ScalarOp::Sin, to_floating(x)); }
inline Value cos(Value x) { return pointwise(ScalarOp::Cos, to_floating(x)); }
inline Value tan(Value x) { return pointwise(ScalarOp::Tan, to_floating(x)); }
inline Value tanh(Value x) { return pointwise(ScalarOp::Tanh, to_floating(x)); }
inline Value erf(Value x) { return pointwise(ScalarOp::Erf, to_floating(x)); }

// Dimensions here are in [0, rank).

inline Value unsqueeze(Value x, int64_t dim) { return regroup(x, dim, dim, {1}); }
/// The dimensions must have size 1.
Value squeeze(Value x, const Dims& dims);
Value transpose(Value x, int64_t a, int64_t b);
Value flip(Value x, int64_t dim);
/// The dimensions stay, with size 1.
inline Value sum(Value x, const Dims& dims) { return reduce(ScalarOp::Add, x, dims); }
/// Undoes a broadcast from `shape`.
Value sum_to(Value x, const Shape& shape);

}  // namespace rushlight
