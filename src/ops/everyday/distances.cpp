// Norms of differences, and limits on norms.
#include "ops/elementary.h"
#include "ops/matmul.h"
#include "ops/reduction.h"

namespace rushlight {
namespace {

Value all_distances(Value x1, Value x2, double p, std::string_view compute_mode) {
  if (x1.rank() < 2 || x2.rank() < 2 || x1.size(-1) != x2.size(-1))
    fail("x1 {} and x2 {} must be matrices, or batches of them, with rows of one length", x1.shape(),
         x2.shape());
  require_floating(x1, "x1", ErrorKind::Runtime);
  require_same_dtype(x1, "x1", x2, "x2");
  if (!(p >= 0)) fail("p must not be negative, but is {}", p);
  const bool may_choose = compute_mode == "use_mm_for_euclid_dist_if_necessary";
  const bool wants_product = compute_mode == "use_mm_for_euclid_dist";
  if (!may_choose && !wants_product && compute_mode != "donot_use_mm_for_euclid_dist") {
    fail(ErrorKind::Value,
         "compute_mode must be 'use_mm_for_euclid_dist', that with '_if_necessary', or that with 'donot_', "
         "not '{}'",
         compute_mode);
  }
  const Shape batch = broadcast_shapes(batch_of(x1), batch_of(x2));
  const Value a = with_batch(widen(x1), batch), b = with_batch(widen(x2), batch);
  const int64_t last = a.rank() - 1;
  if (p == 2 && (wants_product || (may_choose && max(a.size(-2), b.size(-2)) > 25))) {
    const Value squares =
        matrix_product(a * -2, transposed(b), sum(a * a, {last}) + transposed(sum(b * b, {last})));
    return cast(root(maximum(squares, 0), 2), x1.dtype());
  }
  const Value differences = unsqueeze(a, last) - unsqueeze(b, last - 1);
  if (a.size(last) == 0) p = 1;
  return cast(squeeze(vector_norm(differences, p, {last + 1}), {last + 1}), x1.dtype());
}
RUSHLIGHT_OP(
    "cdist", all_distances,
    "x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = 'use_mm_for_euclid_dist_if_necessary'",
    kFunction, "The distance of order p from each row of x1 to each row of x2.");

Value limit_norms(Value input, double p, int64_t dim, Value maxnorm) {
  require_floating(input);
  if (input.rank() < 2) fail("input must have at least 2 dimensions, but has shape {}", input.shape());
  if (!(p > 0)) fail("p must be positive, but is {}", p);
  maxnorm = checked(maxnorm, maxnorm >= 0, ErrorKind::Runtime, "maxnorm must not be negative, but is {0}");
  Dims others = dim_range(0, wrap_dim(dim, input.rank()));
  others.append(dim_range(std::ssize(others) + 1, input.rank()));
  const Value x = widen(input), length = vector_norm(x, p, others);
  return cast(x * where(length > maxnorm, maxnorm / (length + 1e-7), 1), input.dtype());
}
RUSHLIGHT_OP("renorm", limit_norms, "input: Tensor, p: float, dim: int, maxnorm: Number", kGeneral | kInPlace,
             "Scales down each slice along dim whose norm of order p is above maxnorm.");

}  // namespace
}  // namespace rushlight
