// Scans and sorting.
#include "backends/xla/lowering.h"

namespace rushlight::xla {
namespace {

/// A window's size cannot be symbolic, so each round doubles how far back the elements have looked.
Ssa scanned_in_rounds(Writer& writer, ScalarOp op, const Ssa& x, int64_t dim) {
  const Ssa length = writer.integer(x.shape[dim]);
  const Ssa border = writer.full(x.shape, identity_of(op, x.dtype), x.dtype);
  const auto reach_of = [&](const Ssa& round) {
    return writer.apply("shift_left", {writer.integer(1), round});
  };
  const auto test = [&](const Ssas& state) { return Ssas{writer.compare("LT", reach_of(state[1]), length)}; };
  const auto body = [&](const Ssas& state) {
    const Ssa &running = state[0], &round = state[1];
    Ssas corner(x.rank(), writer.integer(0));
    corner[dim] = writer.apply("subtract", {length, reach_of(round)});
    const Ssa bordered = writer.concatenate({border, running}, dim, replaced(x.shape, dim, x.shape[dim] * 2));
    return Ssas{compute(writer, op, writer.slice_from(bordered, corner, x.shape), running),
                writer.apply("add", {round, writer.integer(1)})};
  };
  return writer.loop({x, writer.integer(0)}, test, body)[0];
}

}  // namespace

Ssa scanned(Writer& writer, ScalarOp op, const Ssa& x, int64_t dim) {
  if (!x.shape[dim].is_constant()) return scanned_in_rounds(writer, op, x, dim);
  Ints window(x.rank(), 1);
  window[dim] = x.shape[dim].hint();
  std::string padding;
  for (const int64_t size : window) padding += (padding.empty() ? "" : ", ") + list_text(Ints{size - 1, 0});
  return writer.op_with_regions(
      "reduce_window", {x, writer.constant(identity_of(op, x.dtype), x.dtype)}, {x},
      fmt::format("window_dimensions = {}, padding = dense<[{}]> : tensor<{}x2xi64>", array_text(window),
                  padding, x.rank()),
      {combiner(writer, op, x.dtype)})[0];
}

Ssa sorted_positions(Writer& writer, const Ssa& x, int64_t dim, bool descends) {
  const auto precedes = [&](const Ssas& pairs) {
    const Ssa &low = pairs[descends ? 1 : 0], &high = pairs[descends ? 0 : 1];
    const Ssa is_less = writer.compare("LT", low, high);
    if (!is_floating(x.dtype)) return Ssas{is_less};
    const Ssa ends_in_nan =
        writer.apply("and", {writer.compare("EQ", low, low), writer.compare("NE", high, high)});
    return Ssas{writer.apply("or", {is_less, ends_in_nan})};
  };
  const Ssa key{.dtype = x.dtype}, position{.dtype = DType::Int64};
  const Ssas operands{x, writer.iota(x.shape, dim)};
  return writer.op_with_regions("sort", operands, operands,
                                fmt::format("dimension = {} : i64, is_stable = true", dim),
                                {{{key, key, position, position}, precedes}})[1];
}

}  // namespace rushlight::xla
