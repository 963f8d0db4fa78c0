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

  size_t input_count() const { return input_count_; }
  size_t slot_count() const { return input_count_ + steps_.size(); }

  /// Fills the slots after the inputs. False if a guard fails or a formula overflows.
  bool run(int64_t* slots) const { return steps_passed(slots) == steps_.size(); }
  /// The place among the guards of the first that these integers fail, if one does.
  std::optional<size_t> failed_guard(IntSpan integers) const;

  /// A formula such as `(s0 * 4)`.
  std::string describe(Slot slot) const;
  std::vector<std::string> describe_guards() const;

 private:
  friend class SizeProgramBuilder;

  enum class Op : uint8_t { Constant, Add, Multiply, FloorDiv, Min, Max, Equal, NotEqual, AtLeast };
  struct Step {
    Op op;
    Slot a = 0, b = 0;
    int64_t constant = 0;
  };

  size_t steps_passed(int64_t* slots) const;
  std::string describe(Slot slot, int& steps_left) const;

  size_t input_count_ = 0;
  std::vector<Step> steps_;
};

class SizeProgramBuilder {
 public:
  /// Starts with all the guards of `env`, so make it only when no more will be added.
  explicit SizeProgramBuilder(const SizeEnv& env);

  SizeProgram::Slot slot_of(Size size);
  SizeProgram finish() &&;

 private:
  using Slot = SizeProgram::Slot;

  Slot emit(SizeProgram::Step step);
  Slot atom_slot(uint32_t id);
  Slot sum_slot(const SizeTerms& terms);

  const SizeEnv& env_;
  size_t guard_count_;
  SizeProgram program_;
  std::unordered_map<int64_t, Slot> constants_;
  std::unordered_map<uint32_t, Slot> expressions_, atoms_;
};

}  // namespace rushlight
