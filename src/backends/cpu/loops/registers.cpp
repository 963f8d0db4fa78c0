// Values that live within one block are placed by linear scan. Those that outlive one (constants, hoisted
// values and variables) get, in order of use, the registers that the busiest loop leaves over.
#include "backends/cpu/loops/registers.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace rushlight::cpu {
namespace {

struct Life {
  int32_t last_use = -1;  // In its own block.
  int32_t weight = 0;     // How much a register would help, if it outlives its block.
  bool outlives_block = false;
};

Location::Kind register_kind(const VectorProgram& program, ValueId value) {
  return program.values[value].is_mask && program.target.mask_registers > 0 ? Location::Kind::Mask
                                                                            : Location::Kind::Vector;
}

void note_uses(const VectorProgram& program, Block block, std::vector<Life>& lives) {
  constexpr int kWeights[kBlockCount] = {0, 1, 4, 4, 2, 1};
  // A variable in memory would put a store and a load on the path between iterations.
  constexpr int kVariableWeight = 1000;
  int32_t position = 0;
  for (const VectorInstruction& instruction : program[block]) {
    for (const ValueId operand : instruction.operands) {
      if (operand == kNoValue) continue;
      const VectorValue& value = program.values[operand];
      Life& life = lives[operand];
      life.last_use = position;
      if (value.block == block && value.constant < 0 && !value.is_variable) continue;
      life.outlives_block = true;
      life.weight += value.is_variable ? kVariableWeight : kWeights[static_cast<int>(block)];
    }
    ++position;
  }
}

/// Calls `visit` for each of the block's own values whose last use is this instruction, once.
template <class Visit>
void for_each_dying(const VectorInstruction& instruction, int32_t position, const std::vector<Life>& lives,
                    const Visit& visit) {
  const auto& operands = instruction.operands;
  for (int slot = 0; slot < 3; ++slot) {
    const ValueId value = operands[slot];
    if (value == kNoValue || (slot > 0 && value == operands[0]) || (slot > 1 && value == operands[1]))
      continue;
    if (!lives[value].outlives_block && lives[value].last_use == position) visit(value);
  }
}

bool is_temporary(ValueId value, const std::vector<Life>& lives) {
  return value != kNoValue && !lives[value].outlives_block && lives[value].last_use >= 0;
}

int peak(const VectorProgram& program, Block block, Location::Kind kind, const std::vector<Life>& lives) {
  int live = 0, most = 0;
  int32_t position = 0;
  for (const VectorInstruction& instruction : program[block]) {
    for_each_dying(instruction, position++, lives,
                   [&](ValueId value) { live -= register_kind(program, value) == kind; });
    live += is_temporary(instruction.result, lives) && register_kind(program, instruction.result) == kind;
    most = std::max(most, live);
  }
  return most;
}

class Allocator {
 public:
  explicit Allocator(const VectorProgram& program) : program_(program), lives_(program.values.size()) {
    homes_.of_value.resize(program.values.size());
  }

  Homes run() && {
    for (int block = 0; block < kBlockCount; ++block) note_uses(program_, static_cast<Block>(block), lives_);
    place_long_lived(Location::Kind::Vector, program_.target.vector_registers);
    place_long_lived(Location::Kind::Mask, program_.target.mask_registers);
    const int32_t first_free_slot = homes_.stack_slots;
    for (int block = 0; block < kBlockCount; ++block) {
      scan(static_cast<Block>(block));
      share_slots(static_cast<Block>(block), first_free_slot);
    }
    return std::move(homes_);
  }

 private:
  struct File {
    uint32_t all = 0;
    uint32_t taken = 0;
    uint32_t lent = 0;  // To the current block's values.
    std::array<ValueId, 32> holders{};
  };

  File& file(Location::Kind kind) { return kind == Location::Kind::Mask ? masks_ : vectors_; }

  void place_long_lived(Location::Kind kind, int registers) {
    std::vector<ValueId> values;
    int variables = 0;
    for (ValueId value = 0; value < std::ssize(lives_); ++value) {
      if (!lives_[value].outlives_block || register_kind(program_, value) != kind) continue;
      values.push_back(value);
      variables += program_.values[value].is_variable;
    }
    std::ranges::sort(values, {}, [&](ValueId value) { return std::pair(-lives_[value].weight, value); });
    int needed = 2;
    for (const Block loop : {Block::Interleaved, Block::Whole, Block::Partial}) {
      needed = std::max(needed, peak(program_, loop, kind, lives_));
    }
    const int spare = std::max(registers - needed, std::min(variables, registers / 3));

    File& free = file(kind);
    free.all = (1U << registers) - 1;
    for (int rank = 0; const ValueId value : values) {
      Location& home = homes_.of_value[value];
      if (rank < spare && lives_[value].weight > 0) {
        home = {kind, registers - ++rank};
        free.taken |= 1U << home.index;
      } else if (program_.values[value].constant >= 0) {
        home = {Location::Kind::Constant, program_.values[value].constant};
      } else {
        home = {Location::Kind::Stack, homes_.stack_slots++};
      }
    }
  }

  void scan(Block block) {
    int32_t position = 0;
    for (const VectorInstruction& instruction : program_[block]) {
      Location reusable;
      for_each_dying(instruction, position++, lives_, [&](ValueId value) {
        const Location home = homes_.of_value[value];
        if (home.kind == Location::Kind::Stack) return;
        file(home.kind).lent &= ~(1U << home.index);
        reusable = home;
      });
      if (calls_out(instruction.op)) {
        homes_.live_across_calls.push_back({vectors_.taken | vectors_.lent, masks_.taken | masks_.lent});
      }
      if (is_temporary(instruction.result, lives_)) place_temporary(instruction.result, reusable);
    }
  }

  /// Taking over an operand's register saves a copy where an instruction overwrites an operand.
  void place_temporary(ValueId value, Location reusable) {
    const Location::Kind kind = register_kind(program_, value);
    File& registers = file(kind);
    const uint32_t free = registers.all & ~registers.taken & ~registers.lent;
    int index = reusable.kind == kind ? reusable.index : std::countr_zero(free);
    if (free == 0) {
      // Whichever value lives longest moves to the stack, for all of its life.
      ValueId longest = value;
      for (uint32_t rest = registers.lent; rest != 0; rest &= rest - 1) {
        const ValueId holder = registers.holders[std::countr_zero(rest)];
        if (lives_[holder].last_use > lives_[longest].last_use) longest = holder;
      }
      index = std::exchange(homes_.of_value[longest], {Location::Kind::Stack}).index;
      if (longest == value) return;
    }
    homes_.of_value[value] = {kind, index};
    registers.holders[index] = value;
    registers.lent |= 1U << index;
  }

  /// Numbers the stack slots of a block's own values.
  void share_slots(Block block, int32_t next_slot) {
    std::vector<int32_t> free;
    int32_t position = 0;
    for (const VectorInstruction& instruction : program_[block]) {
      for_each_dying(instruction, position++, lives_, [&](ValueId value) {
        if (homes_.of_value[value].kind == Location::Kind::Stack)
          free.push_back(homes_.of_value[value].index);
      });
      const ValueId result = instruction.result;
      if (!is_temporary(result, lives_) || homes_.of_value[result].kind != Location::Kind::Stack) continue;
      if (free.empty()) free.push_back(next_slot++);
      homes_.of_value[result].index = free.back();
      free.pop_back();
    }
    homes_.stack_slots = std::max(homes_.stack_slots, next_slot);
  }

  const VectorProgram& program_;
  std::vector<Life> lives_;
  Homes homes_;
  File vectors_, masks_;
};

}  // namespace

int register_pressure(const VectorProgram& program, Block block) {
  std::vector<Life> lives(program.values.size());
  note_uses(program, block, lives);
  return peak(program, block, Location::Kind::Vector, lives);
}

Homes allocate_registers(const VectorProgram& program) { return Allocator(program).run(); }

}  // namespace rushlight::cpu
