// Guards and size formulas as flat code, which outlives the trace that made them.
#pragma once

#include <unordered_map>
#include <vector>

#include "symbolic/size_env.h"

namespace rushlight {

/// Works on an array of slots: the run-time integers come first, and then one slot for each step.
class SizeProgram {
 public:
  using Slot = uint32_t;

  enum class Op : uint8_t {
    Constant,
    Add,
    Multiply,
    FloorDiv,
    Min,
    Max,
    Real,
    Given,
    Equal,
    NotEqual,
    AtLeast
  };
  struct Step {
    Op op;
    Slot a = 0, b = 0;
    int64_t constant = 0;  // Or a RealOp.
  };

  SizeProgram() = default;
  /// With no inputs. Each step's operands must come before it.
  explicit SizeProgram(std::vector<Step> steps) : steps_(std::move(steps)) {}

  const std::vector<Step>& steps() const { return steps_; }
  size_t input_count() const { return input_count_; }
  size_t slot_count() const { return input_count_ + steps_.size(); }

  /// Fills the slots after the inputs. False if a guard fails or a formula overflows.
  bool run(int64_t* slots) const { return run_part(slots, input_count_, slot_count()) == slot_count(); }
  /// Fills the slots from `first` up to `last`. Gives the one that failed, or else `last`.
  size_t run_part(int64_t* slots, size_t first, size_t last) const;
  /// The place among the guards of the first that these integers fail, if one does.
  std::optional<size_t> failed_guard(IntSpan integers) const;

  /// A formula such as `(s0 * 4)`.
  std::string describe(Slot slot) const;
  std::vector<std::string> describe_guards() const;

 private:
  friend class SizeProgramBuilder;

  std::string describe(Slot slot, int& steps_left) const;

  size_t input_count_ = 0;
  std::vector<Step> steps_;
};

class SizeProgramBuilder {
 public:
  using Slot = SizeProgram::Slot;

  /// Starts with all the guards of `env`, so make it only when no more will be added.
  explicit SizeProgramBuilder(const SizeEnv& env);
  /// For a program that runs in parts, and grows while `env` does. It has no inputs and starts with no
  /// guards; give each symbol a slot with `add_given`.
  static SizeProgramBuilder in_parts(const SizeEnv& env) { return {env, std::nullopt}; }

  Slot slot_of(Size size);
  /// A slot that whoever runs the program fills with the value of `symbol`.
  Slot add_given(Size symbol);
  Slot add_guard(const Condition& guard);
  /// Has later formulas do without the slots from `first` on, which may not be filled when they run.
  void forget_from(size_t first);

  size_t slot_count() const { return program_.slot_count(); }
  SizeProgram finish() &&;

 private:
  /// What has been computed: a constant, an expression or an atom.
  enum Memo : uint8_t { kConstant, kExpression, kAtom };

  SizeProgramBuilder(const SizeEnv& env, std::optional<size_t> guard_count)
      : env_(env), guard_count_(guard_count) {}

  Slot emit(SizeProgram::Step step);
  Slot remember(Memo memo, int64_t key, Slot slot);
  Slot atom_slot(uint32_t id);
  Slot sum_slot(const SizeTerms& terms);

  struct Remembered {
    Memo memo;
    int64_t key;
    size_t since;  // The number of slots then.
  };

  const SizeEnv& env_;
  std::optional<size_t> guard_count_;  // None if it runs in parts.
  SizeProgram program_;
  std::unordered_map<int64_t, Slot> memos_[3];
  std::vector<Remembered> remembered_;
  std::unordered_map<uint32_t, Slot> given_;  // By the symbol's number.
};

}  // namespace rushlight
