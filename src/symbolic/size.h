// Exact integer expressions over the sizes of a call.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/small_vector.h"

namespace rushlight {

struct SizeExpr;

/// A constant, or a polynomial over symbols in a normal form. It also carries its *hint*: the value that it
/// has in the call being traced.
class Size {
 public:
  Size(int64_t constant = 0) : hint_(constant) {}
  Size(const SizeExpr* expr, int64_t hint) : expr_(expr), hint_(hint) {}

  bool is_constant() const { return expr_ == nullptr; }
  bool is_constant(int64_t value) const { return is_constant() && hint_ == value; }
  const SizeExpr* expr() const { return expr_; }
  /// For messages and for choosing which guard to make. Code that depends on a hint must guard it.
  int64_t hint() const { return hint_; }

 private:
  const SizeExpr* expr_ = nullptr;
  int64_t hint_;
};

using Shape = SmallVector<Size, 5>;
using ShapeSpan = std::span<const Size>;

// All of these throw if a coefficient or the hint overflows.
Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator-(Size a);
Size operator*(Size a, Size b);
Size floor_div(Size a, Size b);
Size floor_mod(Size a, Size b);
Size min(Size a, Size b);
Size max(Size a, Size b);
Size sum_of(ShapeSpan sizes);
Size product(ShapeSpan sizes);

/// The same expression, with no appeal to guards.
inline bool identical(Size a, Size b) { return a.expr() == b.expr() && a.hint() == b.hint(); }
inline bool identical(ShapeSpan a, ShapeSpan b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Size x, Size y) { return identical(x, y); });
}

/// A question about sizes: whether `difference` is zero, is not zero, or is at least zero.
struct Condition {
  enum class Relation : uint8_t { Zero, NonZero, NonNegative };
  Size difference;
  Relation relation;

  /// Answers for this call and, unless the answer is proved, *guards* it: a call with the other answer is
  /// traced again. So `if (rows != columns) fail(...)` is free, but `if (n == 1)` costs a second plan.
  explicit operator bool() const;
};

/// Whether it holds in every call that passes the guards so far. Adds no guard.
bool proves(const Condition& condition);

Condition operator==(Size a, Size b);
Condition operator!=(Size a, Size b);
Condition operator>=(Size a, Size b);
Condition operator>(Size a, Size b);
inline Condition operator<=(Size a, Size b) { return b >= a; }
inline Condition operator<(Size a, Size b) { return b > a; }

/// Whether it depends on data, so that no guard can speak of it.
bool is_unbacked(Size size);

/// `size`, rewritten by the equalities guarded so far.
Size resolve(Size size);

inline Ints hints_of(ShapeSpan sizes) {
  Ints hints;
  for (const Size size : sizes) hints.push_back(size.hint());
  return hints;
}

/// Guards `size` to its hint, so that each value gets a plan of its own.
int64_t specialize(Size size);

/// The hint, as users know it.
std::string to_string(Size size);
/// The expression, such as `2*s0 + 1`.
std::string formula_of(Size size);
std::string formula_of(ShapeSpan shape);
std::string formula_of(const Condition& condition);

}  // namespace rushlight

template <>
struct fmt::formatter<rushlight::Size> : rushlight::ToStringFormatter {};
