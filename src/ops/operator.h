// How an operator is declared: one function over Values, and one line of schema.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "graph/math.h"
#include "ops/schema.h"

namespace rushlight {

/// One argument, as a definition receives it.
struct TracedArgument {
  bool is_none = false;
  Values values;
  Shape sizes;
  Ints ints;
  double real = 0;
  std::string_view text;

  template <class T>
  T as() const {
    if constexpr (requires(T optional) { optional.has_value(); }) {
      return is_none ? T() : T(as<typename T::value_type>());
    } else if constexpr (std::is_same_v<T, Value>) {
      return is_none ? Value() : values[0];
    } else if constexpr (std::is_same_v<T, Values>) {
      return values;
    } else if constexpr (std::is_same_v<T, Size>) {
      return sizes[0];
    } else if constexpr (std::is_same_v<T, Shape>) {
      return sizes;
    } else if constexpr (std::is_same_v<T, Ints>) {
      return ints;
    } else if constexpr (std::is_same_v<T, double>) {
      return real;
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return text;
    } else {
      return static_cast<T>(ints[0]);
    }
  }
};

using Definition = Values (*)(const TracedArgument* arguments);

/// Adds an overload; overloads are tried in the order of their registration.
bool register_operator(const char* name, const char* schema, unsigned traits, const char* doc,
                       Definition definition, size_t parameter_count);

template <auto kFunction, class Result, class... Parameters>
bool register_definition(Result (*)(Parameters...), const char* name, const char* schema, unsigned traits,
                         const char* doc) {
  const Definition definition = [](const TracedArgument* arguments) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return Values{kFunction(arguments[kIndex].template as<std::remove_cvref_t<Parameters>>()...)};
    }
    (std::index_sequence_for<Parameters...>());
  };
  return register_operator(name, schema, traits, doc, definition, sizeof...(Parameters));
}

}  // namespace rushlight

/// Declares `function`, which returns a Value or Values, as the operator `name`. See ops/schema.h.
/// The dispatcher puts the name in front of any error that the function throws.
#define RUSHLIGHT_OP(name, function, schema, traits, doc)              \
  [[maybe_unused]] const bool RUSHLIGHT_JOIN(kOperator, __COUNTER__) = \
      ::rushlight::register_definition<function>(function, name, schema, traits, doc)
