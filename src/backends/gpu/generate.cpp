// The emitter: a pass as one kernel. Its text depends on which strides are 0, 1 or equal, and on no size.
#include "backends/gpu/nest.h"

namespace rushlight::gpu {
namespace {

constexpr size_t kTotalsAtOnce = 4;  // That many fit a team's shared memory.

/// Names everything that the body uses, and notes what its text depends on.
class PassArguments {
 public:
  PassArguments(const Pass& pass, const Choices& choices) : pass_(pass) {
    const int64_t points = product_of(pass.outer());
    note({static_cast<int64_t>(pass.outer_rank), pass.team > 1, pass.is_atomic});
    arguments.integer("points", points);
    for (size_t axis = 1; axis < pass.outer_rank; ++axis)
      arguments.divisor({"outer", int64_t(axis)}, pass.outer()[axis]);
    int64_t each = kThreads / pass.team;
    if (pass.team > 1) {
      arguments.integer("team", pass.team);
      arguments.integer("lane_shift", pass.is_columnwise ? std::countr_zero<uint64_t>(each) : 0);
      arguments.integer("team_shift", pass.is_columnwise ? 0 : std::countr_zero<uint64_t>(pass.team));
    } else if (pass.inner(pass.stages[0]).empty() && points >= 4 * choices.busy_threads()) {
      each *= 4;  // Several loads in flight hide more latency.
    }
    arguments.integer("each", each);
    arguments.reach(points + each);
    arguments.reach(points * pass.parts);
    blocks = divided_up(points, each) * pass.parts;
    if (is_cut()) arguments.divisor("row", divided_up(points, each));
    for (size_t stage = 0; stage < pass.stages.size(); ++stage) add_stage(static_cast<int64_t>(stage));
    for (size_t index = 0; index < memories_.size(); ++index) {
      const auto& [at, dtype, is_written] = memories_[index];
      const Arguments::Name name("memory", static_cast<int64_t>(index));
      is_written ? arguments.output(name, at, dtype, pass.stages.size() > 1 || pass.is_atomic)
                 : arguments.input(name, at, dtype);
    }
  }

  /// Whether the text allows for parts.
  bool is_cut() const { return pass_.stages.size() == 1 && !pass_.inner(pass_.stages[0]).empty(); }

  struct Place {
    size_t memory;
    int32_t walk;  // The first access of the stage that has the same strides.
  };

  Arguments arguments;
  std::string variant;
  int64_t blocks = 0;
  std::vector<std::vector<Place>> places;  // By stage and access.

 private:
  struct Memory {
    Address at;
    DType dtype;
    bool is_written = false;
  };

  void note(std::initializer_list<int64_t> facts) {
    for (const int64_t fact : facts) variant.append({static_cast<char>(fact), static_cast<char>(fact >> 8)});
  }

  void add_stage(int64_t number) {
    const Nest& stage = pass_.stages[number];
    const IntSpan inner = pass_.inner(stage);
    note({std::ssize(inner), std::ssize(stage.body)});
    if (!inner.empty()) arguments.integer({"count", number}, product_of(inner));
    if (is_cut())
      arguments.integer("run", divided_up(product_of(inner), pass_.parts * pass_.team) * pass_.team);
    for (size_t axis = 1; axis < inner.size(); ++axis)
      arguments.divisor({"inner", number, int64_t(axis)}, inner[axis]);
    places.emplace_back(stage.accesses.size(), Place{0, LoopStep::kNone});
    for (const LoopStep& step : stage.body) {
      note({static_cast<int>(step.kind) << 8 | static_cast<int>(step.op), static_cast<int>(step.dtype),
            step.operands[0], step.operands[1], step.operands[2], step.access});
      if (step.kind == LoopStep::Kind::Constant)
        variant.append(reinterpret_cast<const char*>(&step.bits), sizeof(Bits));
      if (step.access != LoopStep::kNone) add_access(stage, step);
    }
    first_access_ += std::ssize(stage.accesses);
  }

  void add_access(const Nest& stage, const LoopStep& step) {
    const Access& access = stage.accesses[step.access];
    Place& place = places.back()[step.access];
    const int64_t number = first_access_ + step.access;
    const int64_t span = Operand{.sizes = stage.extents, .strides = access.strides}.span();
    arguments.reach(span);
    if (step.kind == LoopStep::Kind::Position) {
      arguments.long_integer({"offset", number}, access.offset);
    } else {
      if (step.kind != LoopStep::Kind::Reduce) arguments.integer({"offset", number}, access.offset);
      const auto is_it = [&](const Memory& other) {
        return other.at == access.memory && other.dtype == step.dtype;
      };
      place.memory = std::ranges::find_if(memories_, is_it) - memories_.begin();
      if (place.memory == memories_.size()) memories_.push_back({access.memory, step.dtype});
      memories_[place.memory].is_written |= step.writes();
    }
    place.walk = step.access;
    for (const Place& other : places.back()) {
      if (&other != &place && other.walk != LoopStep::kNone &&
          stage.accesses[other.walk].strides == access.strides)
        place.walk = other.walk;
    }
    note({static_cast<int64_t>(place.memory), place.walk});
    for (size_t axis = 0; axis < access.strides.size() && place.walk == step.access; ++axis) {
      const int64_t stride = access.strides[axis];
      note({stride == 0 || stride == 1 ? stride : 2});
      if (stride != 0 && stride != 1) arguments.integer({"stride", number, int64_t(axis)}, stride);
    }
  }

  const Pass& pass_;
  std::vector<Memory> memories_;
  int64_t first_access_ = 0;
};

class PassWriter {
 public:
  PassWriter(const Pass& pass, const PassArguments& named)
      : pass_(pass), named_(named), has_teams_(pass.team > 1) {}

  std::string write() && {
    if (has_teams_) line("SHARED u64 totals[{}];", kTotalsAtOnce * kThreads);
    line("{}", named_.is_cut() ? "const idx part = DIVIDE(BLOCK, row), first = (BLOCK - part * row) * each;"
                               : "const idx first = BLOCK * each;");
    if (has_teams_) {
      line("const int lane = THREAD >> lane_shift & (team - 1);");
      line("const idx point = first + (THREAD >> team_shift & (each - 1));");
      line("const int is_active = point < points;");
    } else {
      line("const idx last = first + each < points ? first + each : points;");
      open("for (idx point = first + THREAD; point < last; point += {})", kThreads);
    }
    write_coordinates("point", 0, pass_.outer_rank, "outer");
    for (; stage_ < pass_.stages.size(); first_access_ += stage().accesses.size(), ++stage_) write_stage();
    if (!has_teams_) close();
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    text_.append(2 * depth_, ' ')
        .append(fmt::vformat(format, fmt::make_format_args(args...)))
        .push_back('\n');
  }
  template <class... Args>
  void open(fmt::format_string<const Args&...> format, const Args&... args) {
    line(format, args...);
    text_.insert(text_.size() - 1, " {");
    ++depth_;
  }
  void close() {
    --depth_;
    line("}}");
  }

  const Nest& stage() const { return pass_.stages[stage_]; }

  void write_coordinates(std::string number, size_t first, size_t count, const std::string& extent) {
    for (size_t axis = count; axis-- > 1;) {
      line("const idx rest_{0} = DIVIDE({1}, {2}_{3}), i_{0} = {1} - rest_{0} * {2}_{3};", first + axis,
           number, extent, axis);
      number = fmt::format("rest_{}", first + axis);
    }
    if (count > 0) line("const idx i_{} = {};", first, number);
  }

  std::string walk_text(int32_t access) const {
    const int32_t walk = named_.places[stage_][access].walk;
    const Ints& strides = stage().accesses[walk].strides;
    std::string sum;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] == 0) continue;
      sum += fmt::format("{}i_{}", sum.empty() ? "" : " + ", axis);
      if (strides[axis] != 1) sum += fmt::format(" * stride_{}_{}", first_access_ + walk, axis);
    }
    return sum.empty() ? "0" : sum;
  }

  std::string element_text(const LoopStep& step, int32_t moved) const {
    return fmt::format("memory_{}[offset_{} + ({}){}]", named_.places[stage_][step.access].memory,
                       first_access_ + step.access, walk_text(step.access),
                       moved == LoopStep::kNone ? "" : fmt::format(" + v{}", moved));
  }

  static std::string combined(const LoopStep& step, std::string_view a, std::string_view b) {
    return compute_text(step.op, step.dtype, step.dtype, a, b);
  }

  void write_stage() {
    std::vector<size_t> reduces;
    open("/* stage {} */", stage_);
    for (size_t index = 0; index < stage().body.size(); ++index) {
      const LoopStep& step = stage().body[index];
      if (step.kind != LoopStep::Kind::Reduce) continue;
      line("{} v{} = {};", type_text(step.dtype), index,
           constant_text(step.dtype, identity_of(step.op, step.dtype)));
      reduces.push_back(index);
    }
    open_inner_loop();
    for (size_t index = 0; index < stage().body.size(); ++index) write_step(index);
    close();
    const bool is_last = stage_ + 1 == pass_.stages.size();
    for (size_t first = 0; first < reduces.size(); first += kTotalsAtOnce) {
      if (first > 0 && has_teams_) line("BARRIER;");
      write_totals(std::span(reduces).subspan(first, std::min(kTotalsAtOnce, reduces.size() - first)));
    }
    close();
    if (has_teams_ && !is_last) line("FULL_BARRIER;");
  }

  void open_inner_loop() {
    const size_t rank = pass_.inner(stage()).size();
    if (rank == 0) return open("{}", has_teams_ ? "if (is_active && lane == 0)" : "/* one point */");
    const std::string count = fmt::format("count_{}", stage_);
    line("const idx begin = {}, end = {}{};", named_.is_cut() ? "part * run" : "0",
         has_teams_ ? "!is_active ? 0 : " : "",
         named_.is_cut() ? fmt::format("begin + run < {0} ? begin + run : {0}", count) : count);
    open("for (idx turn = begin{}; turn < end; turn += {})", has_teams_ ? " + lane" : "",
         has_teams_ ? "team" : "1");
    write_coordinates("turn", pass_.outer_rank, rank, fmt::format("inner_{}", stage_));
  }

  void write_step(size_t index) {
    using enum LoopStep::Kind;
    const LoopStep& step = stage().body[index];
    const auto operand = [&](int slot) {
      return step.operands[slot] == LoopStep::kNone ? "" : fmt::format("v{}", step.operands[slot]);
    };
    const auto define = [&](const std::string& value) {
      line("const {} v{} = {};", type_text(step.dtype), index, value);
    };
    switch (step.kind) {
      case Constant: return define(constant_text(step.dtype, step.bits));
      case Position:
        return define(fmt::format("({})((u64)offset_{} + (u64)(i64)({}))", type_text(step.dtype),
                                  first_access_ + step.access, walk_text(step.access)));
      case Load:
        return define(element_text(step, step.operands[0]) + (step.dtype == DType::Bool ? " != 0" : ""));
      case Compute:
        return define(compute_text(step.op, step.dtype, stage().body[step.operands[arity(step.op) - 1]].dtype,
                                   operand(0), operand(1), operand(2)));
      case Store:
        return line("{}{} = {};", operand(2).empty() ? "" : "if (" + operand(2) + ") ",
                    element_text(step, step.operands[1]), operand(0));
      case AddTo: {
        const std::string element = element_text(step, step.operands[1]);
        if (pass_.is_atomic)
          return line("{}(&{}, {});", atomic_name(step.op, step.dtype), element, operand(0));
        return line("{} = {};", element, combined(step, element, operand(0)));
      }
      case Reduce: return line("v{} = {};", index, combined(step, fmt::format("v{}", index), operand(0)));
    }
  }

  /// Each of the first lanes gathers its group, and then the first gathers the groups.
  void write_totals(std::span<const size_t> reduces) {
    const auto share = [&] {
      for (size_t slot = 0; slot < reduces.size(); ++slot) {
        line("totals[{} + THREAD] = {};", slot * kThreads,
             to_bits_text(stage().body[reduces[slot]].dtype, fmt::format("v{}", reduces[slot])));
      }
    };
    const auto gather = [&](int64_t step, const std::string& end) {
      open("for (int other = {0}; other < {1}; other += {0})", step, end);
      for (size_t slot = 0; slot < reduces.size(); ++slot) {
        const LoopStep& reduce = stage().body[reduces[slot]];
        line("const {} theirs_{} = {};", type_text(reduce.dtype), slot,
             from_bits_text(reduce.dtype,
                            fmt::format("totals[{} + THREAD + (other << lane_shift)]", slot * kThreads)));
        line("v{} = {};", reduces[slot],
             combined(reduce, fmt::format("v{}", reduces[slot]), fmt::format("theirs_{}", slot)));
      }
      close();
    };
    if (has_teams_) {
      share();
      line("BARRIER;");
      open("if (lane < {})", Pass::kGroups);
      gather(Pass::kGroups, "team");
      share();
      close();
      line("BARRIER;");
      open("if (is_active && lane == 0)");
      gather(1, fmt::format("team && other < {}", Pass::kGroups));
    }
    for (const size_t index : reduces) {
      const int32_t access = stage().body[index].access;
      line("memory_{}[{}{}] = v{};", named_.places[stage_][access].memory,
           named_.is_cut() ? "part * points + " : "", walk_text(access), index);
    }
    if (has_teams_) close();
  }

  const Pass& pass_;
  const PassArguments& named_;
  const bool has_teams_;
  std::string text_;
  size_t depth_ = 1, stage_ = 0, first_access_ = 0;
};

}  // namespace

void generate(Recipe& recipe, const Pass& pass) {
  PassArguments named(pass, recipe.choices);
  recipe.launch("loop", std::move(named.variant), named.blocks, std::move(named.arguments),
                [&] { return PassWriter(pass, named).write(); });
}

}  // namespace rushlight::gpu
