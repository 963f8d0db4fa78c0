// Cuts nests into launches, and chooses how threads share each.
#include "backends/gpu/nest.h"

namespace rushlight::gpu {
namespace {

using StepKind = LoopStep::Kind;
using AxisList = SmallVector<int32_t, 8>;

// Neighbouring threads should touch this many neighbouring elements.
constexpr int64_t kCoalesced = 32;
// One thread adds up no more than this, which keeps float32 sums accurate.
constexpr int64_t kLongestRun = 1024;
// A loop of this many turns costs about as much as another launch.
constexpr int64_t kShortRun = 32;

uint32_t real_axes(const Nest& nest) {
  uint32_t axes = 0;
  for (size_t axis = 0; axis < nest.extents.size(); ++axis) axes |= nest.extents[axis] == 1 ? 0 : 1U << axis;
  return axes;
}

uint32_t reduced_axes(const Nest& nest, const LoopStep& reduce) { return reduce.bits & real_axes(nest); }

AxisList listed(uint32_t axes) {
  AxisList list;
  for (; axes != 0; axes &= axes - 1) list.push_back(std::countr_zero(axes));
  return list;
}

int64_t points_along(const Nest& nest, uint32_t axes) {
  Ints extents;
  for (const int32_t axis : listed(axes)) extents.push_back(nest.extents[axis]);
  return product_of(extents);
}

/// The nest with just the writes that `keeps`, and what they need.
template <class Keeps>
Nest with_writes(const Nest& nest, const Keeps& keeps) {
  std::vector<int32_t> places(nest.body.size(), 0);
  for (size_t index = places.size(); index-- > 0;) {
    const LoopStep& step = nest.body[index];
    if (step.writes()) places[index] = keeps(step) ? 1 : 0;
    for (const int32_t operand : step.operands) {
      if (places[index] != 0 && operand != LoopStep::kNone) places[operand] = 1;
    }
  }
  Nest kept{nest.extents, {}, {}, nest.serial_axes, nest.band, nest.scattered_count};
  for (size_t index = 0; index < places.size(); ++index) {
    if (places[index] == 0) continue;
    places[index] = static_cast<int32_t>(kept.body.size());
    LoopStep& step = kept.body.emplace_back(nest.body[index]);
    for (int32_t& operand : step.operands) operand = operand == LoopStep::kNone ? operand : places[operand];
    if (step.access == LoopStep::kNone) continue;
    kept.accesses.push_back(nest.accesses[step.access]);
    step.access = static_cast<int32_t>(kept.accesses.size() - 1);
  }
  return kept;
}

/// Some axes, as each of several nests numbers them.
struct SharedAxes {
  std::span<const Nest> nests;
  std::vector<AxisList> axes;

  size_t size() const { return axes[0].size(); }
  int64_t extent(size_t which) const { return nests[0].extents[axes[0][which]]; }

  template <class Visit>
  void for_each_pair(size_t a, size_t b, const Visit& visit) const {
    for (size_t nest = 0; nest < nests.size(); ++nest) {
      for (const Access& access : nests[nest].accesses)
        visit(access, access.strides[axes[nest][a]], access.strides[axes[nest][b]]);
    }
  }

  /// Puts last the axes along which most accesses take short steps.
  void sort() {
    for (size_t next = 1; next < size(); ++next) {
      for (size_t at = next; at > 0; --at) {
        int votes = 0;
        for_each_pair(at - 1, at, [&](const Access& access, int64_t outer, int64_t inner) {
          if (access.memory.buffer != Address::kNowhere && outer != 0 && inner != 0)
            votes += int{std::abs(outer) < std::abs(inner)} - int{std::abs(outer) > std::abs(inner)};
        });
        if (votes <= 0) break;
        for (AxisList& list : axes) std::swap(list[at - 1], list[at]);
      }
    }
  }

  /// Appends them to `arranged`, with neighbours merged where every access allows it.
  void append_to(std::span<Nest> arranged) const {
    for (size_t which = 0; which < size(); ++which) {
      bool merges = which > 0;
      if (merges) {
        for_each_pair(which - 1, which, [&](const Access&, int64_t outer, int64_t inner) {
          merges &= outer == inner * extent(which);
        });
      }
      for (size_t nest = 0; nest < nests.size(); ++nest) {
        Nest& to = arranged[nest];
        if (!merges) to.extents.push_back(1);
        to.extents.back() *= extent(which);
        for (size_t access = 0; access < to.accesses.size(); ++access) {
          if (!merges) to.accesses[access].strides.push_back(0);
          to.accesses[access].strides.back() = nests[nest].accesses[access].strides[axes[nest][which]];
        }
      }
    }
  }
};

/// `outer` gives each stage's outer axes. All its other axes are inner.
Pass arrange(std::span<const Nest> stages, std::vector<AxisList> outer, bool is_ordered = false) {
  Pass pass{.is_ordered = is_ordered};
  for (const Nest& stage : stages) {
    Nest& arranged = pass.stages.emplace_back(Nest{.body = stage.body});
    for (const Access& access : stage.accesses) arranged.accesses.push_back({access.memory, access.offset});
  }
  SharedAxes shared{stages, std::move(outer)};
  shared.sort();
  shared.append_to(pass.stages);
  pass.outer_rank = pass.stages[0].extents.size();
  for (size_t index = 0; index < stages.size(); ++index) {
    uint32_t rest = real_axes(stages[index]);
    for (const int32_t axis : shared.axes[index]) rest &= ~(1U << axis);
    SharedAxes inner{stages.subspan(index, 1), {listed(rest)}};
    if (!is_ordered) inner.sort();
    inner.append_to(std::span(pass.stages).subspan(index, 1));
  }
  return pass;
}

int64_t longest_inner(const Pass& pass) {
  int64_t longest = 0;
  for (const Nest& stage : pass.stages) longest = std::max(longest, product_of(pass.inner(stage)));
  return longest;
}

bool runs_along_outer(const Pass& pass) {
  int votes = 0;
  for (const Nest& stage : pass.stages) {
    if (pass.outer_rank == 0 || pass.inner(stage).empty()) continue;
    for (const Access& access : stage.accesses) {
      const int64_t outer = std::abs(access.strides[pass.outer_rank - 1]),
                    inner = std::abs(access.strides.back());
      if (access.memory.buffer != Address::kNowhere && outer != 0 && inner != 0)
        votes += outer < inner ? 1 : -1;
    }
  }
  return votes > 0;
}

void choose_team(Pass& pass, const Choices& choices) {
  const int64_t points = product_of(pass.outer()), count = longest_inner(pass);
  if (count <= 8) return;
  pass.is_columnwise = runs_along_outer(pass);
  const auto across = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(points, kCoalesced)));
  const int64_t largest = pass.is_columnwise ? kThreads / across : kThreads;
  const auto wants_more = [&] {
    if (points * pass.team < choices.busy_threads()) return true;
    return pass.is_columnwise ? count / pass.team > kLongestRun
                              : pass.team < kCoalesced || count / pass.team > kShortRun;
  };
  while (pass.team < largest && 2 * pass.team <= count && wants_more()) pass.team *= 2;
  const int64_t run = divided_up(count, pass.team),
                wanted = divided_up(choices.busy_threads(), points * pass.team);
  if (run > kShortRun)
    pass.parts = std::max(std::min(2 * run / kShortRun, wanted), divided_up(run, kLongestRun));
}

void launch_pass(Recipe& recipe, const Pass& pass) {
  if (product_of(pass.outer()) == 0) return;
  double steps = 0;
  for (const Nest& stage : pass.stages)
    steps += static_cast<double>(product_of(stage.extents)) * static_cast<double>(stage.body.size());
  if (steps > static_cast<double>(recipe.choices.most_interpreted_steps) || !interpret(recipe, pass))
    generate(recipe, pass);
}

/// Its Reduces are all over `reduced`.
void add_plain(Recipe& recipe, const Nest& nest, uint32_t reduced, bool is_atomic = false) {
  if (nest.body.empty()) return;
  Pass pass = arrange({&nest, 1}, {listed(real_axes(nest) & ~reduced)});
  pass.is_atomic = is_atomic;
  const int64_t points = product_of(pass.outer());
  if (points == 0) return;
  choose_team(pass, recipe.choices);
  if (pass.parts == 1) return launch_pass(recipe, pass);

  const ScratchScope scope(recipe);
  Nest& stage = pass.stages[0];
  for (const LoopStep& step : stage.body) {
    if (step.kind == StepKind::Reduce)
      stage.accesses[step.access].memory = recipe.scratch(step.dtype, Ints{pass.parts, points}).at;
  }
  launch_pass(recipe, pass);
  Nest fold{.extents = {pass.parts, points}};
  std::vector<LoopStep> reduces;
  for (LoopStep step : stage.body) {
    if (step.kind != StepKind::Reduce) continue;
    const auto access = static_cast<int32_t>(fold.accesses.size());
    fold.accesses.push_back({stage.accesses[step.access].memory, 0, {points, 1}});
    fold.accesses.push_back({nest.accesses[step.access].memory, 0, {0, 1}});
    fold.body.push_back({.kind = StepKind::Load, .dtype = step.dtype, .access = access});
    step.operands[0] = access / 2;
    step.access = access + 1;
    step.bits = 1;
    reduces.push_back(step);
  }
  fold.body.insert(fold.body.end(), reduces.begin(), reduces.end());
  add_plain(recipe, fold, 1);
}

/// Adds a launch for each set of axes that the nest reduces over, but for `kept`, and gives what is left.
Nest after_other_reductions(Recipe& recipe, Nest nest, int64_t kept) {
  const auto is_other = [&](const LoopStep& step) {
    return step.kind == StepKind::Reduce && reduced_axes(nest, step) != kept;
  };
  for (auto other = nest.body.end();
       (other = std::ranges::find_if(nest.body, is_other)) != nest.body.end();) {
    const uint32_t axes = reduced_axes(nest, *other);
    const auto is_alike = [&](const LoopStep& step) {
      return step.kind == StepKind::Reduce && reduced_axes(nest, step) == axes;
    };
    add_plain(recipe, with_writes(nest, is_alike), axes);
    nest = with_writes(nest, std::not_fn(is_alike));
  }
  return nest;
}

/// Of the points that store to one element, the last must win. So each first claims it with its number.
void add_claimed_store(Recipe& recipe, const Nest& nest, uint32_t serial) {
  const ScratchScope scope(recipe);
  const DType number = points_along(nest, serial) <= INT32_MAX ? DType::Int32 : DType::Int64;
  const LoopStep store = nest.body.back();
  const int32_t moved = store.operands[1], none = LoopStep::kNone;
  Nest start = nest;
  start.body.pop_back();
  const auto claims = static_cast<int32_t>(start.accesses.size());
  start.accesses.push_back(nest.accesses[store.access]);
  start.accesses.back().memory = recipe.scratch(number, Ints{nest.scattered_count}).at;
  Ints& order = start.accesses.emplace_back(Access{.strides = Ints(nest.extents.size(), 0)}).strides;
  for (const int32_t axis : listed(serial)) order[axis] = points_along(nest, serial & (~1U << axis));
  const auto own = static_cast<int32_t>(start.body.size());
  start.body.push_back({.kind = StepKind::Position, .dtype = number, .access = claims + 1});

  const auto add_with = [&](std::initializer_list<LoopStep> steps) {
    Nest whole = start;
    whole.body.insert(whole.body.end(), steps);
    add_plain(recipe, with_writes(whole, [](const LoopStep&) { return true; }), 0, true);
  };
  add_with({{.dtype = number}, {StepKind::Store, {}, number, {own + 1, moved, none}, claims}});
  add_with({{StepKind::AddTo, ScalarOp::Max, number, {own, moved, none}, claims}});
  add_with({{StepKind::Load, {}, number, {moved, none, none}, claims},
            {StepKind::Compute, ScalarOp::Equal, DType::Bool, {own, own + 1, none}},
            {StepKind::Store, {}, store.dtype, {store.operands[0], moved, own + 2}, store.access}});
}

/// The nest has one write, whose points may share an element.
void add_scatter(Recipe& recipe, const Nest& nest, uint32_t serial) {
  const uint32_t others = real_axes(nest) & ~serial;
  const int64_t run = points_along(nest, serial), points = points_along(nest, others);
  const bool adds = nest.body.back().kind == StepKind::AddTo;
  bool keeps_order = run <= kShortRun || points >= recipe.choices.busy_threads();
  if (adds) {
    keeps_order |= recipe.choices.is_deterministic && is_floating(nest.body.back().dtype);
  } else {
    keeps_order |=
        nest.scattered_count < 0 || (run <= kLongestRun && nest.scattered_count / kShortRun > run * points);
  }
  if (keeps_order) return launch_pass(recipe, arrange({&nest, 1}, {listed(others)}, true));
  adds ? add_plain(recipe, nest, 0, true) : add_claimed_store(recipe, nest, serial);
}

void add_alone(Recipe& recipe, const Nest& nest) {
  if (const uint32_t serial = nest.serial_axes & real_axes(nest)) {
    const Nest scatters = after_other_reductions(recipe, nest, -1);
    for (const LoopStep& write : scatters.body) {
      if (write.writes())
        add_scatter(recipe, with_writes(scatters, [&](const LoopStep& step) { return &step == &write; }),
                    serial);
    }
    return;
  }
  // The stores come last, because they may overwrite what the nest loads.
  const auto reduce = std::ranges::find(nest.body, StepKind::Reduce, &LoopStep::kind);
  const uint32_t reduced = reduce == nest.body.end() ? 0 : reduced_axes(nest, *reduce);
  add_plain(recipe, after_other_reductions(recipe, nest, reduced), reduced);
}

uint32_t axes_off_band(const Nest& stage) {
  uint32_t axes = real_axes(stage);
  for (const int32_t axis : stage.band) axes &= ~(1U << axis);
  return axes;
}

/// Stages that reduce only over all their axes off the band. A team can take a point of it through them all.
void add_together(Recipe& recipe, const std::vector<Nest>& stages) {
  if (stages.size() > 1) {
    std::vector<AxisList> bands;
    for (const Nest& stage : stages) {
      AxisList& band = bands.emplace_back();
      for (const int32_t axis : stage.band) {
        if (stage.extents[axis] != 1) band.push_back(axis);
      }
    }
    Pass pass = arrange(stages, std::move(bands));
    if (product_of(pass.outer()) == 0) return;
    choose_team(pass, recipe.choices);
    if (pass.parts == 1) return launch_pass(recipe, pass);
  }
  for (const Nest& stage : stages) add_alone(recipe, stage);
}

}  // namespace

void add_nests(Recipe& recipe, std::vector<Nest> stages) {
  if (stages.size() == 1) return add_alone(recipe, stages[0]);
  std::vector<Nest> together;
  size_t access_count = 0;
  for (Nest& stage : stages) {
    const uint32_t off_band = axes_off_band(stage);
    const bool reduces_otherwise = std::ranges::any_of(stage.body, [&](const LoopStep& step) {
      return step.kind == StepKind::Reduce && reduced_axes(stage, step) != off_band;
    });
    const bool scatters = (stage.serial_axes & real_axes(stage)) != 0;
    if (reduces_otherwise || scatters || access_count + stage.accesses.size() > kMaxLoopAccesses) {
      add_together(recipe, std::exchange(together, {}));
      access_count = 0;
    }
    if (scatters) {
      add_alone(recipe, stage);
      continue;
    }
    Nest rest = after_other_reductions(recipe, std::move(stage), off_band);
    access_count += rest.accesses.size();
    if (!rest.body.empty()) together.push_back(std::move(rest));
  }
  add_together(recipe, together);
}

}  // namespace rushlight::gpu
