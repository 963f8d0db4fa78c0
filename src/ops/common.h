// What every family of operators needs: checks on arguments, promotion, and lists of dimensions.
#pragma once

#include <limits>

#include "ops/operator.h"

namespace rushlight {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Checks. `name` is the argument's, for the message.

void require_floating(Value x, const char* name = "input", ErrorKind kind = ErrorKind::NotImplemented);
void require_not_bool(Value x, ErrorKind kind = ErrorKind::NotImplemented);
/// Passes if `b` is none.
void require_same_dtype(Value a, const char* a_name, Value b, const char* b_name);
void require_rank(Value x, const char* name, int64_t rank, ErrorKind kind = ErrorKind::Runtime);
/// Guards each size, so use it only to raise an error.
bool same_shape(const Shape& a, const Shape& b);

// Dtypes.

/// `x` as an operand of arithmetic whose result is `dtype`: converted, then widened. Numbers keep their
/// precision.
Value operand(Value x, DType dtype);
/// `value` as an element of `dtype`. A number that does not fit is the user's error.
Value element(Value value, DType dtype);
/// The least value, which is -infinity for the floating types.
Value lowest(DType dtype);
/// True where `x` is not zero.
Value truth(Value x);
/// `x * factor`, with no work for a literal 1.
Value scaled(Value x, Value factor);

// Dimensions.

/// From `first` up to, but not including, `last`.
Dims dim_range(int64_t first, int64_t last);
/// Wrapped, ascending and distinct. A 0-d tensor accepts 0 and -1, and has none.
Dims distinct_dims(const Ints& dims, int64_t rank);
/// What a reduction's `dim` argument names: None and () mean all.
Dims reduced_dims(const std::optional<Ints>& dims, int64_t rank);
/// The number of elements that a reduction over `dims` combines.
Size count_over(Value x, const Dims& dims);
/// The dimensions stay, with size 1.
Value mean_over(Value x, const Dims& dims);
inline Value drop_unless(bool keepdim, Value x, const Dims& dims) { return keepdim ? x : squeeze(x, dims); }

/// The sizes of dimensions [first, last).
Shape sizes_of(Value x, int64_t first, int64_t last);
Shape with_size(Shape shape, int64_t dim, Size size);
/// Merges dimensions [first, last) into one.
Value merge_dims(Value x, int64_t first, int64_t last);
/// Adds leading dimensions of size 1 until there are `rank`.
Value with_rank(Value x, int64_t rank);
/// The 1-d `x` as dimension `dim` of `rank`, so that it broadcasts along the others. None stays none.
Value along(Value x, int64_t dim, int64_t rank);
/// Each element's row-major position among `dims`, computed in `dtype`. It broadcasts to `shape`.
Value flat_position(const Shape& shape, const Dims& dims, DType dtype);

}  // namespace rushlight
