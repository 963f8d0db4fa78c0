// Every operator, by the name and with the arguments that it has in Python.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "rushlight/tensor.h"

namespace rushlight {

/// One argument of an operator. It converts from what it can hold; text is not copied.
struct Argument {
  enum class Kind : uint8_t { None, Tensor, Bool, Int, Float, Text, DType, Ints, Tensors };

  Argument() = default;
  Argument(std::nullopt_t) {}
  Argument(Tensor value) : kind(value ? Kind::Tensor : Kind::None), tensor(std::move(value)) {}
  template <std::integral T>
  Argument(T value)
      : kind(std::same_as<T, bool> ? Kind::Bool : Kind::Int), integer(static_cast<int64_t>(value)) {}
  Argument(double value) : kind(Kind::Float), real(value) {}
  Argument(const char* value) : kind(Kind::Text), text(value) {}
  Argument(DType value) : kind(Kind::DType), integer(static_cast<int64_t>(value)) {}
  Argument(std::span<const int64_t> values) : kind(Kind::Ints), ints(values.begin(), values.end()) {}
  Argument(std::vector<int64_t> values) : kind(Kind::Ints), ints(std::move(values)) {}
  Argument(std::vector<Tensor> values) : kind(Kind::Tensors), tensors(std::move(values)) {}

  Kind kind = Kind::None;
  int64_t integer = 0;
  double real = 0;
  Tensor tensor;
  std::string_view text;
  std::vector<int64_t> ints;
  std::vector<Tensor> tensors;
  const void* formulas = nullptr;  // Private to the library.
};

struct Keyword {
  std::string_view name;
  Argument value;
};

/// Calls an operator that has one result: `call("softmax", {x}, {{"dim", -1}})`.
/// A name that ends in `_` writes to its first argument.
RUSHLIGHT_API Tensor call(std::string_view name, std::initializer_list<Argument> arguments,
                          std::initializer_list<Keyword> keywords = {});

/// The same for any number of results: `call_for_all("topk", {x, 5})`.
RUSHLIGHT_API std::vector<Tensor> call_for_all(std::string_view name,
                                               std::initializer_list<Argument> arguments,
                                               std::initializer_list<Keyword> keywords = {});

}  // namespace rushlight
