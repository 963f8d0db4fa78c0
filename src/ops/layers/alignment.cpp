// The recurrence of connectionist temporal classification.
#include "ops/windows.h"

namespace rushlight {
namespace {

/// `paths` [batch, states] holds the log-probability of reaching each state. A path stays, moves on by one,
/// or moves on by two where `may_skip` allows. Rows that are not `active` keep their values.
Value advance_paths(Value paths, Value emitted, Value may_skip, Value active) {
  require_rank(paths, "paths", 2);
  require_floating(paths);
  const Value bordered = with_border(paths, {2}, {0}, -kInfinity);
  const Value moved = slice(bordered, 1, 1, paths.size(1));
  const Value skipped = where(truth(may_skip), slice(bordered, 1, 0, paths.size(1)), -kInfinity);
  const Value greatest = stop_gradient(maximum(paths, maximum(moved, skipped)));
  // Masking before exp and log keeps the states that nothing reaches from putting NaN into the gradient.
  const Value unreached = equal(greatest, -kInfinity), peak = where(unreached, 0, greatest);
  const Value total = where(unreached, 1, exp(paths - peak) + exp(moved - peak) + exp(skipped - peak));
  return where(truth(active), where(unreached, -kInfinity, log(total) + peak + emitted), paths);
}
RUSHLIGHT_OP("_advance_paths", advance_paths,
             "paths: Tensor, emitted: Tensor, may_skip: Tensor, active: Tensor", 0,
             "One time step of ctc_loss.");

}  // namespace
}  // namespace rushlight
