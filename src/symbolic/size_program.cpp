#include "symbolic/size_program.h"

namespace rushlight {

size_t SizeProgram::run_part(int64_t* slots, size_t first, size_t last) const {
  for (size_t slot = first; slot < last; ++slot) {
    const Step& step = steps_[slot - input_count_];
    int64_t* const result = slots + slot;
    if (step.op == Op::Constant) {
      *result = step.constant;
      continue;
    }
    if (step.op == Op::Given) continue;
    const int64_t a = slots[step.a], b = slots[step.b];
    bool ok = true;
    switch (step.op) {
      case Op::Constant:
      case Op::Given: break;
      case Op::Add: ok = !__builtin_add_overflow(a, b, result); break;
      case Op::Multiply: ok = !__builtin_mul_overflow(a, b, result); break;
      case Op::FloorDiv:
        ok = b != 0 && (b != -1 || a != Range().low);
        if (ok) *result = floor_quotient(a, b);
        break;
      case Op::Min: *result = std::min(a, b); break;
      case Op::Max: *result = std::max(a, b); break;
      case Op::Real: {
        const std::optional<int64_t> value = evaluate(static_cast<RealOp>(step.constant), a, b);
        ok = value.has_value();
        *result = value.value_or(0);
        break;
      }
      case Op::Equal: ok = a == b; break;
      case Op::NotEqual: ok = a != b; break;
      case Op::AtLeast: ok = a >= b; break;
    }
    if (!ok) return slot;
  }
  return last;
}

std::optional<size_t> SizeProgram::failed_guard(IntSpan integers) const {
  std::vector<int64_t> slots(integers.begin(), integers.end());
  slots.resize(slot_count());
  const size_t passed = run_part(slots.data(), input_count_, slot_count()) - input_count_;
  const auto failed = steps_.begin() + static_cast<ptrdiff_t>(passed);
  const auto is_guard = [](const Step& step) { return step.op >= Op::Equal; };
  if (failed == steps_.end() || !is_guard(*failed)) return std::nullopt;
  return std::count_if(steps_.begin(), failed, is_guard);
}

std::string SizeProgram::describe(Slot slot) const {
  int steps_left = 100;  // Steps are shared, so written out in full they could grow exponentially.
  return describe(slot, steps_left);
}

std::string SizeProgram::describe(Slot slot, int& steps_left) const {
  if (slot < input_count_ || steps_[slot - input_count_].op == Op::Given) return fmt::format("s{}", slot);
  const Step& step = steps_[slot - input_count_];
  if (step.op == Op::Constant) return std::to_string(step.constant);
  if (--steps_left < 0) return "...";
  constexpr const char* kForms[] = {"",
                                    "({0} + {1})",
                                    "{0}*{1}",
                                    "floor_div({0}, {1})",
                                    "min({0}, {1})",
                                    "max({0}, {1})",
                                    "{2}({0}, {1})",
                                    "",
                                    "{0} == {1}",
                                    "{0} != {1}",
                                    "{0} >= {1}"};
  const std::string left = describe(step.a, steps_left);
  return fmt::format(fmt::runtime(kForms[static_cast<int>(step.op)]), left, describe(step.b, steps_left),
                     name_of(static_cast<RealOp>(step.constant)));
}

std::vector<std::string> SizeProgram::describe_guards() const {
  std::vector<std::string> guards;
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (steps_[index].op >= Op::Equal) guards.push_back(describe(static_cast<Slot>(input_count_ + index)));
  }
  return guards;
}

SizeProgramBuilder::SizeProgramBuilder(const SizeEnv& env) : SizeProgramBuilder(env, env.guards().size()) {
  program_.input_count_ = env.symbol_count();
  for (const Condition& guard : env.guards()) add_guard(guard);
}

SizeProgram::Slot SizeProgramBuilder::add_guard(const Condition& guard) {
  using Op = SizeProgram::Op;
  SizeTerms left, right;
  for (const SizeTerm& term : terms_of(guard.difference)) {
    if (term.coefficient > 0) {
      left.push_back(term);
    } else {
      right.push_back({checked_multiply(term.coefficient, -1), term.factors});
    }
  }
  constexpr Op kOps[] = {Op::Equal, Op::NotEqual, Op::AtLeast};
  return emit({kOps[static_cast<int>(guard.relation)], sum_slot(left), sum_slot(right)});
}

SizeProgram::Slot SizeProgramBuilder::add_given(Size symbol) {
  return given_[env_.atom(symbol.expr()->terms[0].factors[0]).input] = emit({SizeProgram::Op::Given});
}

void SizeProgramBuilder::forget_from(size_t first) {
  for (; !remembered_.empty() && remembered_.back().since > first; remembered_.pop_back())
    memos_[remembered_.back().memo].erase(remembered_.back().key);
}

SizeProgram SizeProgramBuilder::finish() && {
  ensure(!guard_count_ || env_.guards().size() == *guard_count_,
         "no guard is added while formulas are compiled");
  return std::move(program_);
}

SizeProgram::Slot SizeProgramBuilder::emit(SizeProgram::Step step) {
  program_.steps_.push_back(step);
  return static_cast<Slot>(program_.slot_count() - 1);
}

SizeProgram::Slot SizeProgramBuilder::remember(Memo memo, int64_t key, Slot slot) {
  if (!guard_count_) remembered_.push_back({memo, key, slot_count()});
  return memos_[memo][key] = slot;
}

SizeProgram::Slot SizeProgramBuilder::slot_of(Size size) {
  const Memo memo = size.is_constant() ? kConstant : kExpression;
  const int64_t key = size.is_constant() ? size.hint() : size.expr()->id;
  if (const auto found = memos_[memo].find(key); found != memos_[memo].end()) return found->second;
  return remember(memo, key,
                  size.is_constant() ? emit({.op = SizeProgram::Op::Constant, .constant = key})
                                     : sum_slot(size.expr()->terms));
}

SizeProgram::Slot SizeProgramBuilder::atom_slot(uint32_t id) {
  using Op = SizeProgram::Op;
  if (const Atom& atom = env_.atom(id); atom.kind == Atom::Kind::Symbol)
    return guard_count_ ? atom.input : given_.at(atom.input);
  const auto is_missing = [&](uint32_t other) {
    return env_.atom(other).kind != Atom::Kind::Symbol && !memos_[kAtom].contains(other);
  };
  // Inner atoms go first, without recursion: a running maximum nests as deep as its loop was long.
  SmallVector<uint32_t, 8> waiting{id};
  while (!waiting.empty()) {
    const uint32_t next = waiting.back();
    const Atom& atom = env_.atom(next);
    const size_t count = waiting.size();
    for (const Size operand : {atom.a, atom.b}) {
      if (operand.is_constant() || !is_missing(next)) continue;
      for (const SizeTerm& term : operand.expr()->terms)
        std::copy_if(term.factors.begin(), term.factors.end(), std::back_inserter(waiting), is_missing);
    }
    if (waiting.size() > count) continue;
    waiting.pop_back();
    if (!is_missing(next)) continue;
    constexpr Op kOps[] = {Op::Constant, Op::FloorDiv, Op::Min, Op::Max, Op::Add, Op::Real};
    remember(kAtom, next,
             emit({kOps[static_cast<int>(atom.kind)], slot_of(atom.a), slot_of(atom.b),
                   static_cast<int64_t>(atom.op)}));
  }
  return memos_[kAtom].at(id);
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
