// The symbols of one trace, and what is known about them.
#pragma once

#include <deque>
#include <limits>
#include <optional>
#include <vector>

#include "base/hash.h"
#include "symbolic/size.h"

namespace rushlight {

class SizeEnv;

/// The lowest and highest int64 stand for no bound.
struct Range {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

/// A coefficient times a sorted list of atoms.
struct SizeTerm {
  using Factors = SmallVector<uint32_t, 4>;
  int64_t coefficient = 0;
  Factors factors;

  bool operator==(const SizeTerm&) const = default;
};
using SizeTerms = SmallVector<SizeTerm, 2>;

/// An interned sum of terms with distinct factors, in order.
struct SizeExpr {
  SizeEnv* env = nullptr;
  uint32_t id = 0;
  SizeTerms terms;
  // What `resolve` gave when the environment had this many rewrites.
  mutable uint32_t resolved_at = 0;
  mutable Size resolved;
};

/// What polynomials are made of.
struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Sum };
  /// Says that a product of atoms is constant.
  struct ProductRule {
    SizeTerm::Factors factors;
    int64_t value;
  };

  Kind kind = Kind::Symbol;
  int64_t hint = 0;
  Range range;
  uint32_t input = 0;  // A symbol's place among the run-time integers.
  Size a, b;           // The operands of any other kind.
  std::optional<Size> equal_to;
  std::vector<ProductRule> products;  // Those that start with this atom.
};

class SizeEnv {
 public:
  SizeEnv() = default;
  SizeEnv(const SizeEnv&) = delete;
  SizeEnv& operator=(const SizeEnv&) = delete;

  /// The next run-time integer.
  Size symbol(int64_t hint, Range range = {});
  /// The next run-time integer, which cannot be negative.
  Size size_symbol(int64_t hint) { return symbol(hint, {.low = 0}); }
  size_t symbol_count() const { return symbol_count_; }

  /// In the order made: each may rely on those before it.
  const std::vector<Condition>& guards() const { return guards_; }
  const Atom& atom(uint32_t id) const { return atoms_[id]; }

  /// Normalises and interns a sum.
  Size sum(SizeTerms terms, int64_t hint);
  Size compound(Atom::Kind kind, Size a, Size b, int64_t hint);
  Size resolve(Size size);
  Range range_of(Size size) const;
  bool proves(const Condition& condition);
  /// Records a condition that holds for the hints.
  void assume(const Condition& condition);

 private:
  Size atom_size(uint32_t id);
  Size resolve_term(const SizeTerm& term);
  Size resolve_atom(uint32_t id);
  void learn_equality(Size zero);
  void learn_bound(Size non_negative);
  bool is_known(Size difference, Condition::Relation relation) const;

  std::deque<Atom> atoms_;
  std::deque<SizeExpr> expressions_;
  InternTable<const SizeExpr> expression_table_;
  InternTable<const Condition> known_;
  std::deque<Condition> known_storage_;
  InternTable<const std::pair<uint32_t, Size>> compounds_;
  std::deque<std::pair<uint32_t, Size>> compound_storage_;
  std::vector<Condition> guards_;
  uint32_t symbol_count_ = 0;
  uint32_t rewrite_count_ = 0;
};

inline uint64_t hash_mix(uint64_t hash, Size size) {
  return hash_mix(hash, reinterpret_cast<uintptr_t>(size.expr()) + static_cast<uint64_t>(size.hint()));
}

SizeTerms terms_of(Size size);

/// Rounds toward minus infinity. `b` is not 0, and the quotient fits.
constexpr int64_t floor_quotient(int64_t a, int64_t b) {
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

}  // namespace rushlight
