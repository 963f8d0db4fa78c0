// The operators behind sizes that depend on data.
#include "ops/common.h"

namespace rushlight {
namespace {

// A check with no message is no error: the executor takes its witness as a size.
Value read_size(Value count) { return checked(count, constant(0, DType::Bool), ErrorKind::Internal, ""); }
RUSHLIGHT_OP("_read_size", read_size, "count: Tensor", 0, "Has the plan read its next unknown size here.");

Value nonzero_of(Value flags, Size count) {
  if (flags.dtype() != DType::Bool) fail("input must be bool, but is {}", flags.dtype());
  if (count < 0) fail("count must not be negative, but is {}", count);
  const Shape shape = flags.shape();
  if (shape.empty()) return full({count, 0}, 0, DType::Int64);
  const auto flat = [&](Value x) { return regroup(x, 0, x.rank(), {flags.numel()}); };
  // Each element goes to its rank among those that are set. All others go to one spare row.
  const Value is_set = flat(flags);
  const Value rows = where(is_set, scan(ScalarOp::Add, cast(is_set, DType::Int64), 0) - 1, number(count));
  const Value safe_rows = minimum(rows, number(count));
  Values columns;
  for (int64_t dim = 0; dim < flags.rank(); ++dim) {
    const Value spread = scatter(full({count + 1}, 0, DType::Int64), {safe_rows}, {by_index(0)},
                                 flat(broadcast_to(coordinates(shape, dim), shape)), false);
    columns.push_back(unsqueeze(slice(spread, 0, 0, count), 1));
  }
  return concat(columns, 1);
}
RUSHLIGHT_OP("_nonzero", nonzero_of, "input: Tensor, count: Size", 0,
             "The coordinates of the `count` elements that are set.");

}  // namespace
}  // namespace rushlight
