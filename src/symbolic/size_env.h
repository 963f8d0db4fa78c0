// The symbols of one trace, and what is known about them.
#pragma once

#include <deque>
#include <limits>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "symbolic/real_op.h"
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
  bool is_unbacked = false;
  // What `resolve` gave when the environment had this many rewrites.
  mutable uint32_t resolved_at = 0;
  mutable Size resolved;
};

/// What polynomials are made of.
struct Atom {
  /// A Real's operands, and often its value, are the bits of floats. Only another Real may compute with
  /// those.
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Sum, Real };
  /// Says that a product of atoms is constant.
  struct ProductRule {
    SizeTerm::Factors factors;
    int64_t value;
  };

  Kind kind = Kind::Symbol;
  RealOp op = RealOp::Add;
  bool is_unbacked = false;
  uint32_t depth = 0;  // Of the atoms within it.
  int64_t hint = 0;
  Range range;
  uint32_t input = 0;  // A symbol's place among the run-time integers.
  Size a, b;           // The operands of any other kind.
  std::optional<Size> equal_to;
  std::vector<ProductRule> products;  // Those that start with this atom.
};

/// Hears the questions that an environment cannot settle by proof.
class SizeWatcher {
 public:
  virtual ~SizeWatcher() = default;
  /// `fact` holds for the hints, but depends on data. Gives whether it really holds.
  virtual bool confirm_unbacked(const Condition& fact) = 0;
  /// The value of an unbacked size, for code that cannot go on without it.
  virtual int64_t value_now(Size size) = 0;
  virtual void note_guard() {}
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
  /// A symbol whose value comes from data. The environment needs a watcher.
  Size unbacked_symbol(int64_t hint, Range range);
  size_t symbol_count() const { return symbol_count_; }
  size_t atom_count() const { return atoms_.size(); }

  void set_name(Size symbol, std::string name);
  std::string name_of(uint32_t symbol) const;

  /// Gives a symbol a value other than its hint.
  void set_value(Size symbol, int64_t value);
  /// What `size` comes to, with the hint for each symbol that has no other value.
  int64_t value_of(Size size);

  /// In the order made: each may rely on those before it.
  const std::vector<Condition>& guards() const { return guards_; }
  const Atom& atom(uint32_t id) const { return atoms_[id]; }

  /// Normalises and interns a sum.
  Size sum(SizeTerms terms, int64_t hint);
  Size single(const SizeTerm& term);
  Size atom_size(uint32_t id);
  Size compound(Atom::Kind kind, Size a, Size b, int64_t hint, RealOp op = RealOp::Add);
  Size resolve(Size size);
  Range range_of(Size size) const;
  bool proves(const Condition& condition);
  /// Proves or guards a condition that holds for the hints, or leaves it to the watcher. Gives whether it
  /// really holds.
  bool confirm(const Condition& fact);
  /// Takes a condition that holds for the hints as known, without guarding it.
  void learn(const Condition& fact);

  SizeWatcher* watcher = nullptr;

 private:
  Size resolve_term(const SizeTerm& term);
  Size resolve_atom(uint32_t id);
  void learn_equality(Size zero);
  void learn_bound(Size non_negative);
  bool is_known(Size difference, Condition::Relation relation) const;
  Range known_range_of(Size size);
  int64_t sum_of_values(Size size) const;

  std::deque<Atom> atoms_;
  std::deque<SizeExpr> expressions_;
  InternTable<const SizeExpr> expression_table_;
  InternTable<const Condition> known_;
  std::deque<Condition> known_storage_;
  InternTable<const std::pair<uint32_t, Size>> compounds_;
  std::deque<std::pair<uint32_t, Size>> compound_storage_;
  std::vector<Condition> guards_;
  std::unordered_map<const SizeExpr*, int64_t> lower_bounds_;  // Of sums that have no constant term.
  std::unordered_map<uint32_t, std::string> names_;
  std::unordered_map<uint32_t, int64_t> symbol_values_;
  std::vector<int64_t> values_;  // Of the first so many atoms.
  uint32_t symbol_count_ = 0;
  uint32_t rewrite_count_ = 0;
};

inline uint64_t hash_mix(uint64_t hash, Size size) {
  return hash_mix(hash, reinterpret_cast<uintptr_t>(size.expr()) + static_cast<uint64_t>(size.hint()));
}

SizeTerms terms_of(Size size);

/// Nothing if the operation fails for the hints.
std::optional<Size> apply(RealOp op, Size a, Size b = 0);
/// Guards every bit of a float.
double specialize_real(Size bits);

constexpr bool holds(int64_t difference, Condition::Relation relation) {
  return relation == Condition::Relation::Zero      ? difference == 0
         : relation == Condition::Relation::NonZero ? difference != 0
                                                    : difference >= 0;
}

/// Rounds toward minus infinity. `b` is not 0, and the quotient fits.
constexpr int64_t floor_quotient(int64_t a, int64_t b) {
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

}  // namespace rushlight
