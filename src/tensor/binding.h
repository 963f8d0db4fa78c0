// Matches a call's arguments to an operator's schemas, for Python and C++ alike.
#pragma once

#include <map>

#include "ops/registry.h"
#include "rushlight/call.h"
#include "tensor/signature.h"

namespace rushlight {

/// One argument for each parameter, each of a kind that its type accepts.
using Bound = SmallVector<const Argument*, 10>;

/// A function with a schema that works on tensors themselves, as views do, and is not traced.
using Native = Tensors (*)(const Bound& arguments);

/// For a Native that gives a tuple of any length.
inline constexpr unsigned kReturnsList = 1U << 16;
/// For a Native that asks for sizes only as `Size`s. For any other, `jit` fixes the arguments' geometry.
inline constexpr unsigned kSymbolic = 1U << 17;

struct Overload {
  Schema schema;
  unsigned traits = 0;
  std::string_view doc;
  Definition define = nullptr;
  Native native = nullptr;
  std::vector<Argument> defaults;  // For each parameter.
};

struct Operator {
  std::string_view name;
  std::vector<Overload> overloads;
  unsigned traits = 0;  // Of any overload.

  /// For messages, where a private operator does the work of a public function.
  std::string_view shown_name() const { return name.substr(name.starts_with('_') ? 1 : 0); }
};

bool register_native(const char* name, const char* schema, unsigned traits, const char* doc, Native native);

const std::map<std::string_view, Operator>& all_operators();

struct BoundCall {
  const Overload* overload = nullptr;
  Bound arguments;
  Argument gathered;              // What a variadic parameter took.
  const Argument* out = nullptr;  // A tensor, or a list of them.
};

/// Fills in `call` for the first overload that fits, or throws a TypeError that lists them all.
void bind(const Operator& op, std::span<const Argument> positional, std::span<const Keyword> keywords,
          BoundCall& call);

/// Splits a call of a defined operator into its signature and its operands.
Signature& encode(const Operator& op, const BoundCall& call, Operands& operands);

/// An argument's formulas, if it has any: one for each of its ints, or one for its number.
inline const Size* formulas_in(const Argument& argument) {
  return static_cast<const Size*>(argument.formulas);
}
Argument argument_of(Size size);
Argument argument_of(const SizeList& sizes);
/// Fixes the numbers and the tensors' geometry at their values.
void fix_argument(const Argument& argument);

/// An argument that an int or Size parameter accepted.
Size size_of(const Argument& argument);
/// The same for ints or Sizes.
SizeList sizes_of(const Argument& argument);

/// The value of an argument that an int or Size parameter accepted, which is then fixed.
int64_t int_of(const Argument& argument);
/// The same for ints or Sizes.
Ints ints_of(const Argument& argument);

/// The element of a tensor that has just one.
Bits single_element(const Tensor& tensor, const char* reason);

}  // namespace rushlight

#define RUSHLIGHT_NATIVE(name, function, schema, traits, doc)        \
  [[maybe_unused]] const bool RUSHLIGHT_JOIN(kNative, __COUNTER__) = \
      ::rushlight::register_native(name, schema, traits, doc, function)
