// An operator's schema reads like a Python signature:
//
//   input: Tensor, dim: ints? = None, keepdim: bool = False, *, dtype: dtype? = None -> values, indices |
//   mean
//
// | Type     | Accepts                 | The definition gets | A new value costs          |
// |----------|-------------------------|---------------------|----------------------------|
// | Tensor   | a tensor                | Value               | nothing                    |
// | Tensors  | a list of tensors       | Values              | nothing                    |
// | Number   | a number or 0-d tensor  | Value               | nothing                    |
// | Operand  | a tensor or a number    | Value               | nothing                    |
// | Exponent | as Operand              | Value               | a plan if `pow` knows it   |
// | Size     | an int                  | Size                | nothing                    |
// | Sizes    | ints, or one            | Shape               | nothing                    |
// | int      | an int                  | int64_t             | a plan                     |
// | ints     | ints, or one            | Ints                | a plan                     |
// | bool, float, str, dtype            | bool, double, std::string_view, DType | a plan   |
//
// A `?` also accepts None, which arrives as a none Value or an empty std::optional. A default is None, True,
// False, a number, 'text' or (); a Number left at its default is a literal. `*sizes: Sizes` also takes its
// ints as separate arguments. `dim` and `keepdim` also answer to `axis` and `keepdims`.
//
// Names after `->` make the results a named tuple, if there are several. Those after `|` are hidden from the
// caller: they are there for the tape to save. With no `->` there is one result.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rushlight {

/// Where an operator appears, and how its results lie in memory. A name that starts with `_` is private.
enum Trait : unsigned {
  kFunction = 1,     // `rushlight.name(...)`, which also takes `out=`.
  kMethod = 2,       // `tensor.name(...)`.
  kInPlace = 4,      // `tensor.name_(...)`.
  kKeepsLayout = 8,  // The first result follows the dimension order of the inputs of its rank, not row-major.
  kConditionFirst = 16,     // As a method, the tensor is the second argument.
  kKeepsChannelsLast = 32,  // As kKeepsLayout, but only if that order is channels-last.
  kJoins = 64,              // (tensors, dim): the same as `cat` of its results on parts of the list.
  kHasEffects = 128,        // It reaches outside the process, so its record must never run twice.
  kGeneral = kFunction | kMethod,
  kPointwise = kGeneral | kInPlace | kKeepsLayout,
};

struct Parameter {
  enum class Type : uint8_t {
    Tensor,
    Tensors,
    Number,
    Operand,
    Exponent,
    Size,
    Sizes,
    Int,
    Ints,
    Bool,
    Float,
    Text,
    DType
  };

  std::string_view name;
  std::string_view default_text;  // Empty if the argument is required.
  Type type = Type::Tensor;
  bool optional = false;
  bool variadic = false;
};

struct Schema {
  std::string_view text;
  std::vector<Parameter> parameters;
  size_t positional_count = 0;
  std::vector<std::string_view> results;  // The visible ones; empty for a single result.
};

/// The result points into `text`.
Schema parse_schema(std::string_view text);

/// How a schema spells this type.
std::string_view name_of(Parameter::Type type);

}  // namespace rushlight

#define RUSHLIGHT_JOIN_EXPANDED(a, b) a##b
#define RUSHLIGHT_JOIN(a, b) RUSHLIGHT_JOIN_EXPANDED(a, b)
