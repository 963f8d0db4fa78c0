#include "symbolic/size.h"

#include <bit>

#include "symbolic/size_env.h"

namespace rushlight {
namespace {

using Relation = Condition::Relation;

/// A longer sum becomes an atom, or adding up n sizes would take quadratic time and memory.
constexpr size_t kMostTerms = 20;

SizeEnv& env_of(Size a, Size b = 0) { return *(a.is_constant() ? b : a).expr()->env; }

/// Constants are compared without subtracting them, which could overflow.
Size signed_difference(Size a, Size b) {
  // Most comparisons are of sizes that earlier guards made equal, which needs no polynomial.
  if (!a.is_constant() || !b.is_constant())
    return a.hint() == b.hint() && identical(resolve(a), resolve(b)) ? 0 : a - b;
  return int64_t{a.hint() > b.hint()} - int64_t{a.hint() < b.hint()};
}

Condition negation_of(const Condition& condition) {
  if (condition.relation == Relation::NonNegative) return condition.difference < 0;
  return {condition.difference, condition.relation == Relation::Zero ? Relation::NonZero : Relation::Zero};
}

/// Splits off the terms of `a` that the single term `divisor` divides exactly, and returns their quotient.
Size take_multiples(Size& a, Size divisor) {
  SizeEnv& env = env_of(a, divisor);
  const SizeTerms divisor_terms = terms_of(divisor);
  if (divisor_terms.size() != 1) return 0;
  const SizeTerm& by = divisor_terms[0];
  Size quotient = 0;
  for (SizeTerm term : terms_of(a)) {
    if (by.coefficient != -1 && term.coefficient % by.coefficient != 0) continue;
    if (!std::includes(term.factors.begin(), term.factors.end(), by.factors.begin(), by.factors.end()))
      continue;
    term.coefficient =
        by.coefficient == -1 ? checked_multiply(term.coefficient, -1) : term.coefficient / by.coefficient;
    for (const uint32_t id : by.factors)
      term.factors.erase(std::find(term.factors.begin(), term.factors.end(), id));
    quotient = quotient + env.single(term);
  }
  a = a - quotient * divisor;
  return quotient;
}

/// Shared parts would make the text of a deep formula grow exponentially.
constexpr uint32_t kDeepestShown = 8;

std::string real_formula_of(const Atom& atom) {
  const auto operand = [&](Size size) {
    const bool is_real = size.is_constant() && atom.op != RealOp::FromInteger;
    return is_real ? fmt::format("{}", std::bit_cast<double>(size.hint())) : formula_of(size);
  };
  if (is_unary(atom.op)) return fmt::format("{}({})", name_of(atom.op), operand(atom.a));
  constexpr const char* kArithmetic[] = {"+", "-", "*", "/", "//", "%", "**"};
  constexpr const char* kComparisons[] = {"<", "<=", "==", "is exactly"};
  if (atom.op > RealOp::Power && !gives_truth(atom.op))
    return fmt::format("{}({}, {})", name_of(atom.op), operand(atom.a), operand(atom.b));
  const auto code = static_cast<int>(atom.op);
  const char* sign =
      gives_truth(atom.op) ? kComparisons[code - static_cast<int>(RealOp::Less)] : kArithmetic[code];
  return fmt::format("({} {} {})", operand(atom.a), sign, operand(atom.b));
}

std::string formula_of(const SizeEnv& env, uint32_t id) {
  const Atom& atom = env.atom(id);
  if (atom.kind == Atom::Kind::Symbol) return env.name_of(id);
  if (atom.depth > kDeepestShown) return "(...)";
  if (atom.kind == Atom::Kind::Real) return real_formula_of(atom);
  constexpr const char* kNames[] = {"", "floor_div", "min", "max", "sum"};
  return fmt::format("{}({}, {})", kNames[static_cast<int>(atom.kind)], formula_of(atom.a),
                     formula_of(atom.b));
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result))
    fail("the size {} + {} overflows int64; use smaller sizes", a, b);
  return result;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    fail("the size {} * {} overflows int64; use smaller sizes", a, b);
  return result;
}

SizeTerms terms_of(Size size) {
  if (!size.is_constant()) return size.expr()->terms;
  return size.hint() == 0 ? SizeTerms() : SizeTerms{SizeTerm{size.hint(), {}}};
}

Size operator+(Size a, Size b) {
  if (a.is_constant(0)) return b;
  if (b.is_constant(0)) return a;
  const int64_t hint = checked_add(a.hint(), b.hint());
  if (a.is_constant() && b.is_constant()) return hint;
  SizeTerms terms = terms_of(a);
  terms.append(terms_of(b));
  const Size sum = env_of(a, b).sum(std::move(terms), hint);
  if (sum.is_constant() || sum.expr()->terms.size() <= kMostTerms) return sum;
  return env_of(a, b).compound(Atom::Kind::Sum, a, b, hint);
}

Size operator-(Size a) { return a * -1; }

Size operator-(Size a, Size b) {
  if (identical(a, b)) return 0;
  return a + (b.is_constant() ? checked_multiply(b.hint(), -1) : -b);
}

Condition operator==(Size a, Size b) { return {signed_difference(a, b), Relation::Zero}; }
Condition operator!=(Size a, Size b) { return {signed_difference(a, b), Relation::NonZero}; }
Condition operator>=(Size a, Size b) { return {signed_difference(a, b), Relation::NonNegative}; }
Condition operator>(Size a, Size b) { return {signed_difference(a, b) - 1, Relation::NonNegative}; }

Size operator*(Size a, Size b) {
  if (a.is_constant(1) || b.is_constant(0)) return b;
  if (b.is_constant(1) || a.is_constant(0)) return a;
  const int64_t hint = checked_multiply(a.hint(), b.hint());
  if (a.is_constant() && b.is_constant()) return hint;
  SizeTerms terms;
  const SizeTerms right = terms_of(b);
  for (const SizeTerm& x : terms_of(a)) {
    for (const SizeTerm& y : right) {
      SizeTerm term{checked_multiply(x.coefficient, y.coefficient), x.factors};
      term.factors.append(y.factors);
      std::sort(term.factors.begin(), term.factors.end());
      terms.push_back(std::move(term));
    }
  }
  return env_of(a, b).sum(std::move(terms), hint);
}

Size floor_div(Size a, Size b) {
  if (b == 0) fail("the size {} is divided by zero", a);
  a = resolve(a);
  b = resolve(b);
  if (b.is_constant(-1)) return -a;
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.hint(), b.hint());
  if (identical(a, b)) return 1;
  const Size exact = take_multiples(a, b);
  if (a.is_constant(0)) return exact;
  const int64_t hint = b.hint() == -1 ? checked_multiply(a.hint(), -1) : floor_quotient(a.hint(), b.hint());
  if (a.is_constant() && b.is_constant()) return exact + hint;
  return exact + env_of(a, b).compound(Atom::Kind::FloorDiv, a, b, hint);
}

Size floor_mod(Size a, Size b) { return a - floor_div(a, b) * b; }

Size min(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.hint(), b.hint());
  if (proves(a <= b)) return a;
  if (proves(b <= a)) return b;
  return env_of(a, b).compound(Atom::Kind::Min, a, b, std::min(a.hint(), b.hint()));
}

Size max(Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.hint(), b.hint());
  if (proves(a >= b)) return a;
  if (proves(b >= a)) return b;
  return env_of(a, b).compound(Atom::Kind::Max, a, b, std::max(a.hint(), b.hint()));
}

std::optional<Size> apply(RealOp op, Size a, Size b) {
  const std::optional<int64_t> hint = evaluate(op, a.hint(), b.hint());
  if (!hint) return std::nullopt;
  if (a.is_constant() && b.is_constant()) return *hint;
  return env_of(a, b).compound(Atom::Kind::Real, a, b, *hint, op);
}

Size sum_of(ShapeSpan sizes) {
  if (sizes.size() <= 1) return sizes.empty() ? 0 : sizes[0];
  // By halves, so that the atoms of a long sum nest only a few deep.
  const Size first = sum_of(sizes.first(sizes.size() / 2));
  return first + sum_of(sizes.subspan(sizes.size() / 2));
}

Size product(ShapeSpan sizes) {
  Size result = 1;
  for (const Size size : sizes) result = result * size;
  return result;
}

bool proves(const Condition& condition) {
  if (!holds(condition.difference.hint(), condition.relation)) return false;
  return condition.difference.is_constant() || env_of(condition.difference).proves(condition);
}

Condition::operator bool() const {
  const bool answer = holds(difference.hint(), relation);
  if (difference.is_constant()) return answer;
  return env_of(difference).confirm(answer ? *this : negation_of(*this)) == answer;
}

bool is_unbacked(Size size) {
  const Size resolved = resolve(size);
  return !resolved.is_constant() && resolved.expr()->is_unbacked;
}

Size resolve(Size size) { return size.is_constant() ? size : env_of(size).resolve(size); }

int64_t specialize(Size size) {
  if (is_unbacked(size)) return env_of(size).watcher->value_now(size);
  ensure(static_cast<bool>(size == size.hint()), "a size equals its hint");
  return size.hint();
}

double specialize_real(Size bits) {
  if (is_unbacked(bits)) return std::bit_cast<double>(env_of(bits).watcher->value_now(bits));
  specialize(apply(RealOp::SameBits, bits, bits.hint()).value_or(1));
  return std::bit_cast<double>(bits.hint());
}

std::string to_string(Size size) { return std::to_string(size.hint()); }

std::string formula_of(Size size) {
  if (size.is_constant()) return to_string(size);
  std::string text;
  const SizeTerms& terms = size.expr()->terms;
  // The constant term sorts first but reads best last.
  const size_t first = terms[0].factors.empty() ? 1 : 0;
  for (size_t index = 0; index < terms.size(); ++index) {
    const SizeTerm& term = terms[(first + index) % terms.size()];
    std::string part = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (part == "1" && !term.factors.empty()) part.clear();
    for (const uint32_t id : term.factors) part += (part.empty() ? "" : "*") + formula_of(env_of(size), id);
    text += (term.coefficient < 0 ? (index == 0 ? "-" : " - ") : (index == 0 ? "" : " + ")) + part;
  }
  return text;
}

std::string formula_of(ShapeSpan shape) {
  SmallVector<std::string, 5> formulas;
  for (const Size size : shape) formulas.push_back(formula_of(size));
  return to_string(formulas);
}

std::string formula_of(const Condition& condition) {
  const SizeTerms terms = terms_of(condition.difference);
  if (!terms.empty() && terms.back().factors.size() == 1 &&
      (terms.size() == 1 || (terms.size() == 2 && terms[0].factors.empty()))) {
    // A comparison of floats is a truth value already, and reads best alone.
    const SizeEnv& env = env_of(condition.difference);
    const Atom& atom = env.atom(terms.back().factors[0]);
    if (atom.kind == Atom::Kind::Real && gives_truth(atom.op)) {
      const bool is_wanted = holds(condition.difference.hint(), condition.relation) == (atom.hint != 0);
      return (is_wanted ? "" : "not ") + formula_of(env, terms.back().factors[0]);
    }
  }
  // Negative terms read best on the other side.
  Size right = 0;
  for (const SizeTerm& term : terms) {
    if (term.coefficient >= 0) continue;
    right = right - (term.factors.empty() ? term.coefficient : env_of(condition.difference).single(term));
  }
  const Size left = condition.difference + right;
  constexpr const char* kSigns[] = {"==", "!=", ">="};
  const char* sign = kSigns[static_cast<int>(condition.relation)];
  if (!left.is_constant()) return fmt::format("{} {} {}", formula_of(left), sign, formula_of(right));
  return fmt::format("{} {} {}", formula_of(right), condition.relation == Relation::NonNegative ? "<=" : sign,
                     formula_of(left));
}

}  // namespace rushlight
