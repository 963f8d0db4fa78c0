// Scans and sorts. Neither needs a barrier: long lines take several launches instead.
#include "backends/gpu/routines.h"

namespace rushlight::gpu {
namespace {

/// A thread takes one run of a line of [outer, length, inner]. It starts from the total of the runs before,
/// if it is given those, and writes either each running value or just the last.
constexpr std::string_view kScanRuns = R"(  const idx task = BLOCK * 256 + THREAD;
  if (task >= tasks) return;
  const idx line = DIVIDE(task, inner), outer = DIVIDE(line, runs), part = line - outer * runs;
  const idx begin = part * run, end = begin + run < length ? begin + run : length;
  const idx first = outer * length * inner + (task - line * inner);
  $WIDE total = has_earlier && part > 0 ? earlier[task - inner] : 0;
  for (idx at = begin; at < end; ++at) {
    const $WIDE next = ($WIDE)from[first + at * inner];
    total = at == begin && !(has_earlier && part > 0) ? next : $COMBINED;
    if (writes_each) to[first + at * inner] = ($TO)total;
  }
  if (!writes_each) to[task] = ($TO)total;
)";

/// Gives each element its rank within a group of sorted runs. In the first round the runs have one element.
constexpr std::string_view kMergeRuns = R"(  const idx task = BLOCK * 256 + THREAD;
  if (task >= tasks) return;
  const idx line = DIVIDE(task, length) * length, own = task - line, first = DIVIDE(own, group) * group;
  const i64 key = keys[task];
  idx place = first;
  for (idx begin = first; begin < first + group && begin < length; begin += run) {
    idx low = begin, high = begin + run < length ? begin + run : length;
    if (low <= own && own < high) low = high = own;
    while (low < high) {
      const idx middle = low + (high - low) / 2;
      const i64 other = keys[line + middle];
      if (other < key || (other == key && middle < own)) low = middle + 1;
      else high = middle;
    }
    place += low - begin;
  }
  sorted_keys[line + place] = key;
  sorted_positions[line + place] = run == 1 ? own : positions[task];
)";

DType running_type(DType dtype) { return is_floating(dtype) ? DType::Float64 : DType::Int64; }

void add_scan_runs(Recipe& recipe, ScalarOp op, const Operand& to, const Operand& from, int64_t run,
                   const Operand* earlier) {
  const DType wide = running_type(from.dtype);
  const int64_t runs = divided_up(from.sizes[1], run), tasks = from.sizes[0] * runs * from.sizes[2];
  Arguments arguments;
  arguments.input("from", from.at, from.dtype);
  arguments.input("earlier", earlier ? earlier->at : from.at, wide);
  arguments.output("to", to.at, to.dtype);
  arguments.integer("has_earlier", earlier ? 1 : 0);
  arguments.integer("writes_each", to.sizes[1] == from.sizes[1] ? 1 : 0);
  arguments.integer("op", static_cast<int>(op));
  arguments.integer("tasks", tasks);
  arguments.integer("length", from.sizes[1]);
  arguments.integer("run", run);
  arguments.divisor("runs", runs);
  arguments.divisor("inner", from.sizes[2]);
  arguments.reach(from.count());
  recipe.launch("scan", {}, divided_up(tasks, kThreads), std::move(arguments), [&] {
    std::string combined;
    // Of equal extremes the later wins, as on the CPU.
    for (const ScalarOp each : {ScalarOp::Add, ScalarOp::Mul, ScalarOp::Max})
      combined += fmt::format("op == {} ? {} : ", static_cast<int>(each),
                              compute_text(each, wide, wide, "next", "total"));
    combined += compute_text(ScalarOp::Min, wide, wide, "next", "total");
    return filled(kScanRuns,
                  {{"WIDE", type_text(wide)}, {"TO", type_text(to.dtype)}, {"COMBINED", combined}});
  });
}

/// Both are contiguous, with three dimensions.
void add_scan(Recipe& recipe, ScalarOp op, const Operand& to, const Operand& from) {
  constexpr int64_t kRun = 32, kLongestSingleRun = 128;
  const int64_t length = from.sizes[1];
  if (length <= kLongestSingleRun || from.count() / length >= recipe.choices.busy_threads())
    return add_scan_runs(recipe, op, to, from, length, nullptr);
  const ScratchScope scope(recipe);
  const Ints sizes{from.sizes[0], divided_up(length, kRun), from.sizes[2]};
  const Operand totals = recipe.scratch(running_type(from.dtype), sizes),
                earlier = recipe.scratch(totals.dtype, sizes);
  add_scan_runs(recipe, op, totals, from, kRun, nullptr);
  add_scan(recipe, op, earlier, totals);
  add_scan_runs(recipe, op, to, from, kRun, &earlier);
}

/// An int64 in the same order as the element, with NaN the greatest.
NestBuilder::Term sort_key(NestBuilder::Term x) {
  using enum ScalarOp;
  if (!is_floating(x.dtype())) return x.as(DType::Int64);
  const auto wide = x.as(DType::Float64);
  const auto bits = (wide + wide.like(0)).as(DType::Int64, Bitcast);  // The addition turns -0 into 0.
  const auto greatest = x.builder->constant(DType::Int64, INT64_MAX);
  const auto ordered = bits.apply(Xor, bits.apply(ShiftRight, bits.like(63)).apply(And, greatest));
  return wide.apply(NotEqual, wide).choose(greatest, ordered);
}

Operand with_line_last(Operand operand, int64_t dim) {
  if (operand.rank() == 0) operand.sizes = operand.strides = {1};
  return operand.swapped(dim, operand.rank() - 1);
}

}  // namespace

void scan(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  Operand from = inputs[0];
  if (from.count() == 0) return;
  if (from.rank() == 0) return add_copy(recipe, outputs[0], from);
  const ScratchScope scope(recipe);
  if (!from.is_contiguous()) add_copy(recipe, from = recipe.scratch(from.dtype, from.sizes), inputs[0]);
  auto op = static_cast<ScalarOp>(attributes[1]);
  if (from.dtype == DType::Bool)
    op = op == ScalarOp::Add ? ScalarOp::Max : op == ScalarOp::Mul ? ScalarOp::Min : op;
  const IntSpan all = from.sizes;
  const Ints sizes{product_of(all.first(attributes[0])), all[attributes[0]],
                   product_of(all.subspan(attributes[0] + 1))};
  add_scan(recipe, op, contiguous_at(outputs[0].at, from.dtype, sizes),
           contiguous_at(from.at, from.dtype, sizes));
}

void argsort(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  constexpr int64_t kFirstGroup = 64, kRunsInGroup = 4;
  const Operand from = with_line_last(inputs[0], attributes[0]),
                to = with_line_last(outputs[0], attributes[0]);
  if (to.count() == 0) return;
  const ScratchScope scope(recipe);
  const auto make = [&] { return recipe.scratch(DType::Int64, from.sizes); };
  Operand keys = make(), positions = make(), sorted_keys = make(), sorted_positions = make();
  NestBuilder keying(from.sizes);
  const auto key = sort_key(keying.load(from));
  keying.store(keys, attributes[1] != 0 ? key.apply(ScalarOp::Not) : key);
  keying.add_to(recipe);

  const int64_t length = from.sizes.back();
  for (int64_t run = 1, group = kFirstGroup; run == 1 || run < length;
       run = std::exchange(group, group * kRunsInGroup)) {
    Arguments arguments;
    arguments.input("keys", keys.at, DType::Int64);
    arguments.input("positions", positions.at, DType::Int64);
    arguments.output("sorted_keys", sorted_keys.at, DType::Int64);
    arguments.output("sorted_positions", sorted_positions.at, DType::Int64);
    arguments.integer("tasks", from.count());
    arguments.integer("run", run);
    arguments.divisor("group", group);
    arguments.divisor("length", length);
    recipe.launch("merge", {}, divided_up(from.count(), kThreads), std::move(arguments),
                  [] { return std::string(kMergeRuns); });
    std::swap(keys, sorted_keys);
    std::swap(positions, sorted_positions);
  }
  add_copy(recipe, to, positions.slice(to.rank() - 1, 0, to.sizes.back()));
}

}  // namespace rushlight::gpu
