// Factorizations of batches of float32 or float64 matrices. They iterate or pivot, which no primitive can, so
// each is a named call that a back end must serve. Operands have equal leading sizes, any number of them.
#pragma once

#include "ops/matmul.h"

namespace rushlight {

// What the operators share.

/// Stands for a result that only a routine can compute: the batch of `matrices`, then `sizes`.
Value routine_result(Value matrices, const Shape& sizes, std::optional<DType> dtype = {});
void require_matrices(Value x, const char* name = "A");
void require_square(Value x, const char* name = "A");
/// `x` with the leading sizes that it and `other` broadcast to.
Value batched_with(Value x, Value other);
/// For each element of a matrix, its column less its row.
Value band_numbers(Value x);
Value lower_part(Value x, int64_t diagonal = 0);
Value upper_part(Value x, int64_t diagonal = 0);
/// Ones on the diagonal, in the shape and dtype of `x`.
Value identity_like(Value x);
Value diagonal_of(Value x);
Value first_rows(Value x, Size count);
Value first_columns(Value x, Size count);
inline Size shorter_side(Value x) { return min(x.size(-2), x.size(-1)); }
/// A batch of vectors, as matrices of one row or one column.
inline Value as_row(Value x) { return unsqueeze(x, x.rank() - 1); }
inline Value as_column(Value x) { return unsqueeze(x, x.rank()); }
inline Value triple_product(Value a, Value b, Value c) { return matrix_product(matrix_product(a, b), c); }

// The calls that several files use. The others are described where they are made.

/// "solve_lower": X in `lower` X = `b`. Only the lower triangle is read.
Value solve_lower(Value lower, Value b);
Value solve_upper(Value upper, Value b);
/// "lu": the packed factors, and int32 pivots that count from 1.
Values lu_factors(Value a);
/// For each of `rows` rows of the factors, the int64 row of the matrix that it came from.
Value row_order(Value pivots, Size rows);
/// Row i of the result is row `order[i]` of `x`; or, with `reverse`, the other way round.
Value reorder_rows(Value x, Value order, bool reverse = false);
/// X in `a` X = `b`, computed in float64. A singular matrix gives NaN or infinity.
Value solve_general(Value a, Value b);
/// "svd": the singular values, descending, then U and V.
Values singular_factors(Value a, bool full);
/// "svdvals".
Value singular_values(Value a);
/// The sum of the singular values of the matrices over two ascending `dims`.
Value nuclear_norm(Value x, const Dims& dims, bool keepdim);

}  // namespace rushlight
