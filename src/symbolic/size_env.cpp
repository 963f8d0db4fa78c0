#include "symbolic/size_env.h"

namespace rushlight {
namespace {

using Relation = Condition::Relation;
constexpr int64_t kLowest = Range().low, kHighest = Range().high;

/// Rewriting stops at deeper atoms, which bounds its recursion.
constexpr uint32_t kDeepestRewritten = 48;

bool is_bound(int64_t value) { return value != kLowest && value != kHighest; }

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t result = 0;
  if (is_bound(a) && is_bound(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) != (b < 0) ? kLowest : kHighest;
}

Range multiply(Range a, Range b) {
  const auto [low, high] =
      std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                   saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

Range add(Range a, Range b) {
  const auto add_bounds = [](int64_t x, int64_t y, int64_t unbounded) {
    int64_t result = 0;
    return is_bound(x) && is_bound(y) && !__builtin_add_overflow(x, y, &result) ? result : unbounded;
  };
  return {add_bounds(a.low, b.low, kLowest), add_bounds(a.high, b.high, kHighest)};
}

Range compound_range(Atom::Kind kind, Range a, Range b) {
  if (kind == Atom::Kind::Sum) return add(a, b);
  if (kind == Atom::Kind::Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (kind == Atom::Kind::Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  // A divisor is guarded not to be zero, so one that cannot be negative only shrinks its dividend.
  if (b.low < 0) return {};
  if (b.low == b.high && b.low > 0) {
    const auto divided = [&](int64_t bound) {
      return is_bound(bound) ? floor_quotient(bound, b.low) : bound;
    };
    return {divided(a.low), divided(a.high)};
  }
  return {std::min<int64_t>(a.low, 0), std::max<int64_t>(a.high, 0)};
}

int64_t constant_term_of(Size size) {
  if (size.is_constant()) return size.hint();
  const SizeTerm& first = size.expr()->terms[0];
  return first.factors.empty() ? first.coefficient : 0;
}

uint32_t atom_of(Size symbol) { return symbol.expr()->terms[0].factors[0]; }

bool precedes(const SizeTerm& a, const SizeTerm& b) {
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end());
}

}  // namespace

Size SizeEnv::symbol(int64_t hint, Range range) {
  atoms_.push_back({.hint = hint, .range = range, .input = symbol_count_++});
  return atom_size(static_cast<uint32_t>(atoms_.size() - 1));
}

Size SizeEnv::unbacked_symbol(int64_t hint, Range range) {
  atoms_.push_back({.is_unbacked = true, .hint = hint, .range = range, .input = symbol_count_++});
  return atom_size(static_cast<uint32_t>(atoms_.size() - 1));
}

void SizeEnv::set_name(Size symbol, std::string name) { names_[atom_of(symbol)] = std::move(name); }

std::string SizeEnv::name_of(uint32_t symbol) const {
  const auto named = names_.find(symbol);
  if (named != names_.end()) return named->second;
  return fmt::format("{}{}", atoms_[symbol].is_unbacked ? 'u' : 's', atoms_[symbol].input);
}

void SizeEnv::set_value(Size symbol, int64_t value) {
  symbol_values_[atom_of(symbol)] = value;
  values_.resize(std::min<size_t>(values_.size(), atom_of(symbol)));
}

int64_t SizeEnv::sum_of_values(Size size) const {
  int64_t total = 0;
  for (const SizeTerm& term : terms_of(size)) {
    int64_t value = term.coefficient;
    for (const uint32_t factor : term.factors) value = checked_multiply(value, values_[factor]);
    total = checked_add(total, value);
  }
  return total;
}

int64_t SizeEnv::value_of(Size size) {
  if (symbol_values_.empty() || size.is_constant()) return size.hint();
  while (values_.size() < atoms_.size()) {
    const Atom& atom = atoms_[values_.size()];
    const int64_t a = sum_of_values(atom.a), b = sum_of_values(atom.b);
    const auto given = symbol_values_.find(static_cast<uint32_t>(values_.size()));
    switch (atom.kind) {
      case Atom::Kind::Symbol:
        values_.push_back(given == symbol_values_.end() ? atom.hint : given->second);
        break;
      case Atom::Kind::FloorDiv: values_.push_back(b == 0 ? 0 : floor_quotient(a, b)); break;
      case Atom::Kind::Min: values_.push_back(std::min(a, b)); break;
      case Atom::Kind::Max: values_.push_back(std::max(a, b)); break;
      case Atom::Kind::Sum: values_.push_back(checked_add(a, b)); break;
      case Atom::Kind::Real: values_.push_back(evaluate(atom.op, a, b).value_or(0)); break;
    }
  }
  return sum_of_values(size);
}

Size SizeEnv::atom_size(uint32_t id) { return sum({SizeTerm{1, {id}}}, atoms_[id].hint); }

Size SizeEnv::single(const SizeTerm& term) {
  int64_t hint = term.coefficient;
  for (const uint32_t id : term.factors) hint = checked_multiply(hint, atoms_[id].hint);
  return sum({term}, hint);
}

Size SizeEnv::sum(SizeTerms terms, int64_t hint) {
  std::sort(terms.begin(), terms.end(), precedes);
  SizeTerms merged;
  for (SizeTerm& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
    if (merged.back().coefficient == 0) merged.pop_back();
  }
  if (merged.empty() || (merged.size() == 1 && merged[0].factors.empty())) return hint;

  uint64_t hash = 0;
  for (const SizeTerm& term : merged) {
    hash = hash_mix(hash + 1, static_cast<uint64_t>(term.coefficient));
    for (const uint32_t factor : term.factors) hash = hash_mix(hash, factor);
  }
  const auto depends_on_data = [&](const SizeTerm& term) {
    return std::any_of(term.factors.begin(), term.factors.end(),
                       [&](uint32_t factor) { return atoms_[factor].is_unbacked; });
  };
  const SizeExpr* expr =
      expression_table_.find(hash, [&](const SizeExpr& other) { return other.terms == merged; });
  if (!expr) {
    const bool unbacked = watcher && std::any_of(merged.begin(), merged.end(), depends_on_data);
    expressions_.push_back({this, static_cast<uint32_t>(expressions_.size()), std::move(merged), unbacked});
    expr = expression_table_.insert(hash, &expressions_.back());
    expr->resolved = Size(expr, hint);
  }
  return {expr, hint};
}

Size SizeEnv::compound(Atom::Kind kind, Size a, Size b, int64_t hint, RealOp op) {
  const uint64_t hash = hash_mix(hash_mix(static_cast<uint64_t>(kind), a), b);
  const auto* found = compounds_.find(hash, [&](const auto& entry) {
    const Atom& other = atoms_[entry.first];
    return other.kind == kind && other.op == op && identical(other.a, a) && identical(other.b, b);
  });
  if (found) return found->second;
  const auto id = static_cast<uint32_t>(atoms_.size());
  Atom atom{.kind = kind, .op = op, .hint = hint, .a = a, .b = b};
  if (kind != Atom::Kind::Real) atom.range = compound_range(kind, range_of(a), range_of(b));
  if (kind == Atom::Kind::Real && gives_truth(op)) atom.range = {0, 1};
  for (const Size operand : {a, b}) {
    if (operand.is_constant()) continue;
    atom.is_unbacked |= operand.expr()->is_unbacked;
    for (const SizeTerm& term : operand.expr()->terms) {
      for (const uint32_t factor : term.factors) atom.depth = std::max(atom.depth, atoms_[factor].depth + 1);
    }
  }
  atoms_.push_back(std::move(atom));
  return compounds_.insert(hash, &compound_storage_.emplace_back(id, atom_size(id)))->second;
}

Size SizeEnv::resolve_atom(uint32_t id) {
  Atom& atom = atoms_[id];
  if (atom.equal_to) return *(atom.equal_to = rushlight::resolve(*atom.equal_to));
  if (atom.kind == Atom::Kind::Symbol || atom.depth > kDeepestRewritten) return atom_size(id);
  const Size a = rushlight::resolve(atom.a), b = rushlight::resolve(atom.b);
  if (identical(a, atom.a) && identical(b, atom.b)) return atom_size(id);
  if (atom.kind == Atom::Kind::Sum) return a + b;
  if (atom.kind == Atom::Kind::Real) return rushlight::resolve(apply(atom.op, a, b).value_or(atom_size(id)));
  if (atom.kind == Atom::Kind::FloorDiv) return rushlight::resolve(floor_div(a, b));
  return rushlight::resolve(atom.kind == Atom::Kind::Min ? min(a, b) : max(a, b));
}

Size SizeEnv::resolve_term(const SizeTerm& term) {
  Size result = term.coefficient;
  SizeTerm::Factors rest = term.factors;
  for (const uint32_t factor : term.factors) {
    for (const Atom::ProductRule& rule : atoms_[factor].products) {
      if (!std::includes(rest.begin(), rest.end(), rule.factors.begin(), rule.factors.end())) continue;
      for (const uint32_t used : rule.factors) rest.erase(std::find(rest.begin(), rest.end(), used));
      result = result * rule.value;
    }
  }
  for (const uint32_t factor : rest) result = result * resolve_atom(factor);
  return result;
}

Size SizeEnv::resolve(Size size) {
  const SizeExpr* expr = size.expr();
  if (expr->resolved_at == rewrite_count_) return expr->resolved;
  const auto is_free = [&](uint32_t id) {
    const Atom& atom = atoms_[id];
    return atom.kind == Atom::Kind::Symbol && !atom.equal_to && atom.products.empty();
  };
  const auto is_final = [&](const SizeTerm& term) { return std::ranges::all_of(term.factors, is_free); };
  if (std::ranges::all_of(expr->terms, is_final)) return size;
  Size result = 0;
  for (const SizeTerm& term : expr->terms) result = result + resolve_term(term);
  // Substituting may have formed a product that has a rule.
  if (!identical(result, size)) result = rushlight::resolve(result);
  expr->resolved_at = rewrite_count_;
  return expr->resolved = result;
}

Range SizeEnv::range_of(Size size) const {
  if (size.is_constant()) return {size.hint(), size.hint()};
  Range total{0, 0};
  for (const SizeTerm& term : size.expr()->terms) {
    Range range{term.coefficient, term.coefficient};
    for (const uint32_t factor : term.factors) range = multiply(range, atoms_[factor].range);
    total = add(total, range);
  }
  return total;
}

bool SizeEnv::is_known(Size difference, Relation relation) const {
  return known_.find(hash_mix(static_cast<uint64_t>(relation), difference), [&](const Condition& other) {
    return other.relation == relation && identical(other.difference, difference);
  }) != nullptr;
}

/// Narrows `range_of` by the bounds learnt for this very sum.
Range SizeEnv::known_range_of(Size size) {
  Range range = range_of(size);
  const int64_t constant = constant_term_of(size);
  if (size.is_constant() || lower_bounds_.empty() || !is_bound(constant)) return range;
  const Size varying = size - constant;
  const auto low = lower_bounds_.find(varying.expr()), high = lower_bounds_.find((-varying).expr());
  const Range learnt = add({low == lower_bounds_.end() ? kLowest : low->second,
                            high == lower_bounds_.end() ? kHighest : -high->second},
                           {constant, constant});
  return {std::max(range.low, learnt.low), std::min(range.high, learnt.high)};
}

bool SizeEnv::proves(const Condition& condition) {
  const Size difference = resolve(condition.difference);
  const Range range = known_range_of(difference);
  const auto known_either_way = [&](Relation relation) {
    return is_known(difference, relation) || is_known(-difference, relation);
  };
  switch (condition.relation) {
    case Relation::Zero: return difference.is_constant(0) || known_either_way(Relation::Zero);
    case Relation::NonZero: return range.low > 0 || range.high < 0 || known_either_way(Relation::NonZero);
    case Relation::NonNegative: break;
  }
  return range.low >= 0 || is_known(difference, Relation::NonNegative);
}

bool SizeEnv::confirm(const Condition& fact) {
  if (proves(fact)) return true;
  const Condition resolved{resolve(fact.difference), fact.relation};
  if (resolved.difference.is_constant()) return true;
  if (resolved.difference.expr()->is_unbacked) return watcher->confirm_unbacked(resolved);
  guards_.push_back(resolved);
  if (watcher) watcher->note_guard();
  learn(resolved);
  return true;
}

void SizeEnv::learn(const Condition& fact) {
  const Condition& known =
      known_storage_.emplace_back(Condition{rushlight::resolve(fact.difference), fact.relation});
  if (known.difference.is_constant()) return;
  known_.insert(hash_mix(static_cast<uint64_t>(known.relation), known.difference), &known);
  if (known.relation == Relation::Zero) learn_equality(known.difference);
  if (known.relation == Relation::NonNegative) learn_bound(known.difference);
  if (known.relation != Relation::NonZero) return;
  const Range range = known_range_of(known.difference);
  if (range.low == 0) learn_bound(known.difference - 1);
  if (range.high == 0) learn_bound(-known.difference - 1);
}

void SizeEnv::learn_equality(Size zero) {
  const SizeTerms& terms = zero.expr()->terms;
  const auto is_symbol = [&](uint32_t id) { return atoms_[id].kind == Atom::Kind::Symbol; };
  const SizeTerm& last = terms.back();
  if (terms.size() == 1 || (terms.size() == 2 && terms[0].factors.empty())) {
    const int64_t value = terms.size() == 1 ? 0 : -terms[0].coefficient / last.coefficient;
    Atom& first = atoms_[last.factors[0]];
    if (last.factors.size() == 1) {
      first.equal_to = value;
    } else {
      first.products.push_back({last.factors, value});
    }
    ++rewrite_count_;
    return;
  }

  // Solve for a symbol that stands alone. It must not lie inside another term, or rewriting would not end.
  for (size_t index = terms.size(); index-- > 0;) {
    const SizeTerm& term = terms[index];
    if (term.factors.size() != 1 || std::abs(term.coefficient) != 1 || !is_symbol(term.factors[0])) continue;
    const uint32_t id = term.factors[0];
    // What guards speak of must not come to depend on data.
    if (zero.expr()->is_unbacked && !atoms_[id].is_unbacked) continue;
    const bool alone = std::all_of(terms.begin(), terms.end(), [&](const SizeTerm& other) {
      return &other == &term || std::all_of(other.factors.begin(), other.factors.end(), [&](uint32_t factor) {
        return factor != id && is_symbol(factor);
      });
    });
    if (!alone) continue;
    const Size solution = atom_size(id) - zero * term.coefficient;
    if (solution.is_constant()) continue;
    atoms_[id].equal_to = solution;
    ++rewrite_count_;
    // What was known of the symbol's sign now holds for what replaces it.
    if (is_bound(atoms_[id].range.low)) learn_bound(solution - atoms_[id].range.low);
    return;
  }
}

void SizeEnv::learn_bound(Size non_negative) {
  const SizeTerms& terms = non_negative.expr()->terms;
  const SizeTerm& last = terms.back();
  const bool has_constant = terms[0].factors.empty();
  const int64_t constant = constant_term_of(non_negative);
  if (!is_bound(constant) || !is_bound(last.coefficient)) return;
  if (terms.size() != (has_constant ? 2 : 1) || last.factors.size() != 1) {
    int64_t& bound = lower_bounds_.try_emplace((non_negative - constant).expr(), -constant).first->second;
    bound = std::max(bound, -constant);
    return;
  }
  Range& range = atoms_[last.factors[0]].range;
  if (last.coefficient > 0) {
    range.low = std::max(range.low, -floor_quotient(constant, last.coefficient));
  } else {
    range.high = std::min(range.high, floor_quotient(constant, -last.coefficient));
  }
}

}  // namespace rushlight
