// One kernel that runs any small pass from a table, so that an operator used once needs no compiler.
// A thread takes its team's points in the team's order, and so gives the generated kernel's bits.
#include <array>
#include <optional>

#include "backends/gpu/nest.h"

namespace rushlight::gpu {
namespace {

constexpr int kRegisters = 48, kMemories = 16, kCoordinates = 12;
constexpr int kNoRegister = 255;

/// Arithmetic has the numbers after these.
enum class Instruction : uint8_t { Constant, Position, Load, Store, Arithmetic };

/// The table has the extents, and then the instructions. Each is its number; a byte each for the result's
/// register, three operands, the memory and the element's size; its bits or offset; and a stride for each
/// coordinate, of which the last is the part.
constexpr std::string_view kInterpreter = R"(  GLOBAL u8* const memories[] = {$MEMORIES};
  const i64 thread = (i64)BLOCK * 256 + THREAD;
  if (thread >= points * parts) return;
  const i64 starts[] = {0, start_1, start_2, start_3, start_4, start_5};
  const i64 part = thread / points, begin = part * run, end = begin + run < count ? begin + run : count;
  i64 at[$COORDINATES + 1];
  u64 values[$REGISTERS];
  for (int axis = 0; axis < rank; ++axis) at[axis] = 0;
  at[rank] = part;
  i64 rest = thread % points, turn = begin, lane = 0, group = 0;
  for (int axis = (int)outer_rank; axis-- > 0; rest /= program[axis]) at[axis] = rest % program[axis];
  // The phases: the start, one point, the end of a lane, the end of a group, and the end.
  for (int phase = 0;;) {
    for (i64 next = starts[phase]; next < starts[phase + 1]; ++next) {
      GLOBAL const i64* const step = program + rank + next * (rank + 4);
      const int code = (int)step[0], size = (int)(step[1] >> 40 & 255);
      const int first = (int)(step[1] >> 8 & 255), second = (int)(step[1] >> 16 & 255), third = (int)(step[1] >> 24 & 255);
      const u64 a = first == 255 ? 0 : values[first], b = second == 255 ? 0 : values[second];
      const u64 c = third == 255 ? 1 : values[third];
      u64 result = (u64)step[2];
      for (int axis = 0; size != 0 && axis <= rank; ++axis) result += (u64)at[axis] * (u64)step[3 + axis];
      GLOBAL u8* const element = memories[step[1] >> 32 & 255] + (size == 0 ? 0 : (i64)(result + b) * size);
      switch (code) {
        case 0: case 1: break;
        case 2:
          result = size == 1 ? *element : size == 2 ? *(GLOBAL u16*)element
                 : size == 4 ? *(GLOBAL u32*)element : *(GLOBAL u64*)element;
          break;
        case 3:
          if ((u8)c == 0) break;
          if (size == 1) *element = (u8)a;
          else if (size == 2) *(GLOBAL u16*)element = (u16)a;
          else if (size == 4) *(GLOBAL u32*)element = (u32)a;
          else *(GLOBAL u64*)element = a;
          break;
$CASES      }
      if ((step[1] & 255) != 255) values[step[1] & 255] = result;
    }
    if (phase == 4) return;
    if (phase == 1) turn += team;
    if (phase == 2) lane += $GROUPS;
    if (phase == 3) lane = ++group;
    if (phase >= 2) turn = begin + lane;
    phase = group == $GROUPS || group == team ? 4 : lane >= team ? 3 : turn < end ? 1 : 2;
    rest = turn;
    for (int axis = (int)rank; phase == 1 && axis-- > outer_rank; rest /= program[axis]) at[axis] = rest % program[axis];
  }
)";

struct Operation {
  ScalarOp op;
  DType result, operand;
  bool is_atomic = false;

  bool operator==(const Operation&) const = default;
};

/// Half types only convert, and Select and Bitcast only move bits, which keeps the kernel small.
const std::vector<Operation>& operations() {
  using enum ScalarOp;
  static const auto& list = *new std::vector([] {
    std::vector<Operation> all{{Select, DType::Int64, DType::Int64},
                               {Max, DType::Int32, DType::Int32, true},
                               {Max, DType::Int64, DType::Int64, true}};
    for (int from = 0; from < kDTypeCount; ++from) {
      const auto operand = static_cast<DType>(from);
      all.push_back({operand == DType::Bool ? Or : Add, operand, operand, true});
      for (int to = 0; to < kDTypeCount; ++to) all.push_back({Cast, static_cast<DType>(to), operand});
      for (int code = static_cast<int>(Neg); code < static_cast<int>(Select); ++code) {
        const auto op = static_cast<ScalarOp>(code);
        if (accepts(op, operand) && compute_type(operand) == operand)
          all.push_back({op, is_comparison(op) ? DType::Bool : operand, operand});
      }
    }
    return all;
  }());
  return list;
}

int64_t number_of(const Operation& operation) {
  const auto found = std::ranges::find(operations(), operation);
  ensure(found != operations().end(), "the interpreter has every operation");
  return static_cast<int>(Instruction::Arithmetic) + (found - operations().begin());
}

std::string interpreter_body() {
  std::string cases, memories;
  for (const Operation& operation : operations()) {
    const auto [op, result, operand, is_atomic] = operation;
    const std::string a = from_bits_text(op == ScalarOp::Select ? DType::Bool : operand, "a");
    const std::string b = arity(op) > 1 ? from_bits_text(operand, "b") : "";
    cases += fmt::format(
        "        case {}: {}; break;\n", number_of(operation),
        is_atomic ? fmt::format("{}((GLOBAL {}*)element, {})", atomic_name(op, result), type_text(result), a)
                  : "result = " + to_bits_text(result, compute_text(op, result, operand, a, b, "(i64)c")));
  }
  for (int index = 0; index < kMemories; ++index) memories += fmt::format("memory_{}, ", index);
  return filled(kInterpreter, {{"MEMORIES", memories},
                               {"COORDINATES", std::to_string(kCoordinates)},
                               {"REGISTERS", std::to_string(kRegisters)},
                               {"GROUPS", std::to_string(Pass::kGroups)},
                               {"CASES", cases}});
}

/// Turns a stage into the interpreter's table.
class Assembler {
 public:
  Assembler(const Nest& stage, bool is_atomic, int64_t points)
      : words(stage.extents.begin(), stage.extents.end()),
        stage_(stage),
        last_uses_(stage.body.size()),
        homes_(stage.body.size()) {
    for (size_t index = 0; index < stage.body.size(); ++index) {
      for (const int32_t operand : stage.body[index].operands) {
        if (operand != LoopStep::kNone) last_uses_[operand] = index;
      }
    }
    // A Reduce has a lane's total, and after it a group's and the team's.
    for_each_reduce([&](size_t index, const LoopStep& step) {
      homes_[index] = taken_;
      for (int level = 0; level < 3; ++level) restart(step, take());
    });
    end_phase();
    for (size_t index = 0; index < stage.body.size(); ++index) add_step(index, is_atomic);
    end_phase();
    for (int level = 0; level < 2; ++level) {
      for_each_reduce([&](size_t index, const LoopStep& step) {
        const int lower = homes_[index] + level;
        compute(step.op, step.dtype, step.dtype, lower + 1, {lower + 1, lower, kNoRegister});
        restart(step, lower);
      });
      end_phase();
    }
    for_each_reduce([&](size_t index, const LoopStep& step) {
      add_access(static_cast<int>(Instruction::Store), step, kNoRegister,
                 {homes_[index] + 2, kNoRegister, kNoRegister});
      words.back() = points;
    });
    end_phase();
  }

  bool fits() const {
    return taken_ <= kRegisters && memories.size() <= kMemories && stage_.extents.size() <= kCoordinates;
  }
  bool reduces() const { return starts[0] > 0; }

  std::vector<int64_t> words, starts;
  std::vector<Address> memories;

 private:
  using Operands = std::array<int, 3>;
  static constexpr Operands kNoOperands = {kNoRegister, kNoRegister, kNoRegister};
  static constexpr int kSpare = 0;  // It and the next one hold what a step needs in passing.

  template <class Visit>
  void for_each_reduce(const Visit& visit) {
    for (size_t index = 0; index < stage_.body.size(); ++index) {
      if (stage_.body[index].kind == LoopStep::Kind::Reduce) visit(index, stage_.body[index]);
    }
  }

  int take() {
    if (free_.empty()) return taken_++;
    const int home = free_.back();
    free_.pop_back();
    return home;
  }

  void end_phase() { starts.push_back(count_); }

  void add(int64_t code, int result, const Operands& from, Bits bits = 0, int64_t memory = 0,
           int64_t size = 0) {
    words.push_back(code);
    words.push_back(result | from[0] << 8 | from[1] << 16 | int64_t{from[2]} << 24 | memory << 32 |
                    size << 40);
    words.push_back(static_cast<int64_t>(bits));
    words.resize(words.size() + stage_.extents.size() + 1);
    ++count_;
  }

  void restart(const LoopStep& reduce, int home) {
    add(static_cast<int>(Instruction::Constant), home, kNoOperands, identity_of(reduce.op, reduce.dtype));
  }

  void add_access(int64_t code, const LoopStep& step, int result, const Operands& from) {
    const Access& access = stage_.accesses[step.access];
    int64_t memory = 0;
    if (step.kind != LoopStep::Kind::Position) {
      memory = std::ranges::find(memories, access.memory) - memories.begin();
      if (memory == std::ssize(memories)) memories.push_back(access.memory);
    }
    add(code, result, from, access.offset, memory, item_size(step.dtype));
    std::ranges::copy(access.strides, words.end() - 1 - std::ssize(access.strides));
  }

  void compute(ScalarOp op, DType result, DType operand, int home, Operands from) {
    if (op == ScalarOp::Select) return add(number_of({op, DType::Int64, DType::Int64}), home, from);
    if (op == ScalarOp::Bitcast) return compute(ScalarOp::Cast, DType::Int64, DType::Int64, home, from);
    if (op == ScalarOp::Cast || compute_type(operand) == operand)
      return add(number_of({op, result, operand}), home, from);
    for (int slot = 0; slot < arity(op); ++slot) {
      compute(ScalarOp::Cast, DType::Float32, operand, kSpare + 1 - slot,
              {from[slot], kNoRegister, kNoRegister});
      from[slot] = kSpare + 1 - slot;
    }
    compute(op, compute_type(result), DType::Float32, home, from);
    if (result == operand)
      compute(ScalarOp::Cast, result, DType::Float32, home, {home, kNoRegister, kNoRegister});
  }

  void load(const LoopStep& step, int home, int moved) {
    add_access(static_cast<int>(Instruction::Load), step, home, {kNoRegister, moved, kNoRegister});
    if (step.dtype == DType::Bool)
      compute(ScalarOp::Cast, DType::Bool, DType::UInt8, home, {home, kNoRegister, kNoRegister});
  }

  void add_step(size_t index, bool is_atomic) {
    using enum LoopStep::Kind;
    const LoopStep& step = stage_.body[index];
    Operands from = kNoOperands;
    for (int slot = 0; slot < 3; ++slot) {
      if (step.operands[slot] != LoopStep::kNone) from[slot] = homes_[step.operands[slot]];
    }
    if (!step.writes()) homes_[index] = take();
    const int home = homes_[index];
    switch (step.kind) {
      case Constant: add(static_cast<int>(Instruction::Constant), home, from, step.bits); break;
      case Position: add_access(static_cast<int>(Instruction::Position), step, home, from); break;
      case Load: load(step, home, from[0]); break;
      case Compute:
        compute(step.op, step.dtype, stage_.body[step.operands[arity(step.op) - 1]].dtype, home, from);
        break;
      case Store: add_access(static_cast<int>(Instruction::Store), step, kNoRegister, from); break;
      case AddTo:
        if (is_atomic) {
          add_access(number_of({step.op, step.dtype, step.dtype, true}), step, kNoRegister, from);
          break;
        }
        load(step, kSpare, from[1]);
        compute(step.op, step.dtype, step.dtype, kSpare, {kSpare, from[0], kNoRegister});
        add_access(static_cast<int>(Instruction::Store), step, kNoRegister, {kSpare, from[1], kNoRegister});
        break;
      case Reduce: compute(step.op, step.dtype, step.dtype, home, {home, from[0], kNoRegister}); break;
    }
    for (const int32_t operand : step.operands) {
      if (operand != LoopStep::kNone &&
          std::exchange(last_uses_[operand], std::max(last_uses_[operand], index + 1)) == index)
        free_.push_back(homes_[operand]);
    }
  }

  const Nest& stage_;
  std::vector<size_t> last_uses_;
  std::vector<int> homes_, free_;
  int taken_ = kSpare + 2;
  int64_t count_ = 0;
};

}  // namespace

bool interpret(Recipe& recipe, const Pass& pass) {
  const int64_t points = product_of(pass.outer());
  std::vector<Assembler> stages;
  for (const Nest& stage : pass.stages) {
    if (!stages.emplace_back(stage, pass.is_atomic, points).fits()) return false;
  }
  for (size_t index = 0; index < stages.size(); ++index) {
    const Assembler& assembled = stages[index];
    const int64_t count = product_of(pass.inner(pass.stages[index]));
    const bool keeps_order = assembled.reduces() || pass.is_ordered;
    const int64_t team = keeps_order ? pass.team : 1, parts = keeps_order ? pass.parts : count;
    if (parts == 0) continue;
    Arguments arguments;
    arguments.input("program", recipe.table(assembled.words), DType::Int64);
    for (size_t memory = 0; memory < kMemories; ++memory) {
      arguments.output({"memory", static_cast<int64_t>(memory)},
                       assembled.memories[memory < assembled.memories.size() ? memory : 0], DType::UInt8,
                       true);
    }
    for (size_t phase = 0; phase < assembled.starts.size(); ++phase)
      arguments.long_integer({"start", static_cast<int64_t>(phase) + 1}, assembled.starts[phase]);
    arguments.long_integer("points", points);
    arguments.long_integer("parts", parts);
    arguments.long_integer("count", count);
    arguments.long_integer("run", divided_up(count, parts * team) * team);
    arguments.long_integer("team", team);
    arguments.long_integer("outer_rank", static_cast<int64_t>(pass.outer_rank));
    arguments.long_integer("rank", std::ssize(pass.stages[index].extents));
    recipe.launch("interpreter", {}, divided_up(points * parts, kThreads), std::move(arguments),
                  interpreter_body);
  }
  return true;
}

}  // namespace rushlight::gpu
