#include "symbolic/size_program.h"

namespace rushlight {

size_t SizeProgram::steps_passed(int64_t* slots) const {
  int64_t* result = slots + input_count_;
  for (const Step& step : steps_) {
    if (step.op == Op::Constant) {
      *result++ = step.constant;
      continue;
    }
    const int64_t a = slots[step.a], b = slots[step.b];
    bool ok = true;
    switch (step.op) {
      case Op::Constant: break;
      case Op::Add: ok = !__builtin_add_overflow(a, b, result); break;
      case Op::Multiply: ok = !__builtin_mul_overflow(a, b, result); break;
      case Op::FloorDiv:
        ok = b != 0 && (b != -1 || a != Range().low);
        if (ok) *result = floor_quotient(a, b);
        break;
      case Op::Min: *result = std::min(a, b); break;
      case Op::Max: *result = std::max(a, b); break;
      case Op::Equal: ok = a == b; break;
      case Op::NotEqual: ok = a != b; break;
      case Op::AtLeast: ok = a >= b; break;
    }
    if (!ok) break;
    ++result;
  }
  return result - (slots + input_count_);
}

std::optional<size_t> SizeProgram::failed_guard(IntSpan integers) const {
  std::vector<int64_t> slots(integers.begin(), integers.end());
  slots.resize(slot_count());
  const auto failed = steps_.begin() + static_cast<ptrdiff_t>(steps_passed(slots.data()));
  const auto is_guard = [](const Step& step) { return step.op >= Op::Equal; };
  if (failed == steps_.end() || !is_guard(*failed)) return std::nullopt;
  return std::count_if(steps_.begin(), failed, is_guard);
}

std::string SizeProgram::describe(Slot slot) const {
  int steps_left = 100;  // Steps are shared, so written out in full they could grow exponentially.
  return describe(slot, steps_left);
}

std::string SizeProgram::describe(Slot slot, int& steps_left) const {
  if (slot < input_count_) return fmt::format("s{}", slot);
  const Step& step = steps_[slot - input_count_];
  if (step.op == Op::Constant) return std::to_string(step.constant);
  if (--steps_left < 0) return "...";
  constexpr const char* kForms[] = {
      "",         "({} + {})", "{}*{}",   "floor_div({}, {})", "min({}, {})", "max({}, {})",
      "{} == {}", "{} != {}",  "{} >= {}"};
  const std::string left = describe(step.a, steps_left);
  return fmt::format(fmt::runtime(kForms[static_cast<int>(step.op)]), left, describe(step.b, steps_left));
}

std::vector<std::string> SizeProgram::describe_guards() const {
  std::vector<std::string> guards;
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (steps_[index].op >= Op::Equal) guards.push_back(describe(static_cast<Slot>(input_count_ + index)));
  }
  return guards;
}

SizeProgramBuilder::SizeProgramBuilder(const SizeEnv& env) : env_(env), guard_count_(env.guards().size()) {
  using Op = SizeProgram::Op;
  program_.input_count_ = env.symbol_count();
  for (const Condition& guard : env.guards()) {
    SizeTerms left, right;
    for (const SizeTerm& term : terms_of(guard.difference)) {
      if (term.coefficient > 0) {
        left.push_back(term);
      } else {
        right.push_back({checked_multiply(term.coefficient, -1), term.factors});
      }
    }
    constexpr Op kOps[] = {Op::Equal, Op::NotEqual, Op::AtLeast};
    emit({kOps[static_cast<int>(guard.relation)], sum_slot(left), sum_slot(right)});
  }
}

SizeProgram SizeProgramBuilder::finish() && {
  ensure(env_.guards().size() == guard_count_, "no guard is added while formulas are compiled");
  return std::move(program_);
}

SizeProgram::Slot SizeProgramBuilder::emit(SizeProgram::Step step) {
  program_.steps_.push_back(step);
  return static_cast<Slot>(program_.slot_count() - 1);
}

SizeProgram::Slot SizeProgramBuilder::slot_of(Size size) {
  if (size.is_constant()) {
    const auto [entry, added] = constants_.try_emplace(size.hint());
    if (added) entry->second = emit({.op = SizeProgram::Op::Constant, .constant = size.hint()});
    return entry->second;
  }
  if (const auto found = expressions_.find(size.expr()->id); found != expressions_.end())
    return found->second;
  const Slot slot = sum_slot(size.expr()->terms);
  return expressions_[size.expr()->id] = slot;
}

SizeProgram::Slot SizeProgramBuilder::atom_slot(uint32_t id) {
  using Op = SizeProgram::Op;
  const Atom& atom = env_.atom(id);
  if (atom.kind == Atom::Kind::Symbol) return atom.input;
  if (const auto found = atoms_.find(id); found != atoms_.end()) return found->second;
  constexpr Op kOps[] = {Op::Constant, Op::FloorDiv, Op::Min, Op::Max, Op::Add};
  const Slot slot = emit({kOps[static_cast<int>(atom.kind)], slot_of(atom.a), slot_of(atom.b)});
  return atoms_[id] = slot;
}

SizeProgram::Slot SizeProgramBuilder::sum_slot(const SizeTerms& terms) {
  using Op = SizeProgram::Op;
  std::optional<Slot> total;
  for (const SizeTerm& term : terms) {
    std::optional<Slot> product;
    if (term.coefficient != 1 || term.factors.empty()) product = slot_of(term.coefficient);
    for (const uint32_t id : term.factors) {
      product = product ? emit({Op::Multiply, *product, atom_slot(id)}) : atom_slot(id);
    }
    total = total ? emit({Op::Add, *total, *product}) : *product;
  }
  return total ? *total : slot_of(0);
}

}  // namespace rushlight
