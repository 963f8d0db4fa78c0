#include "ops/schema.h"

#include <algorithm>

#include "base/error.h"

namespace rushlight {
namespace {

constexpr std::string_view kTypeNames[] = {"Tensor", "Tensors", "Number", "Operand", "Exponent",
                                           "Size",   "Sizes",   "int",    "ints",    "bool",
                                           "float",  "str",     "dtype"};

/// Removes and returns what comes before the first `separator`, without spaces around it.
std::string_view take(std::string_view& text, std::string_view separator) {
  const size_t end = std::min(text.find(separator), text.size());
  std::string_view head = text.substr(0, end);
  text.remove_prefix(std::min(end + separator.size(), text.size()));
  while (head.starts_with(' ')) head.remove_prefix(1);
  while (head.ends_with(' ')) head.remove_suffix(1);
  return head;
}

Parameter parse_parameter(std::string_view text) {
  Parameter parameter{.name = take(text, ":")};
  std::string_view type = take(text, "=");
  parameter.default_text = take(text, "\n");
  if ((parameter.variadic = parameter.name.starts_with('*'))) parameter.name.remove_prefix(1);
  if ((parameter.optional = type.ends_with('?'))) type.remove_suffix(1);
  const auto* found = std::find(std::begin(kTypeNames), std::end(kTypeNames), type);
  if (found == std::end(kTypeNames))
    fail(ErrorKind::Internal, "a schema gives {} the unknown type {}", parameter.name, type);
  parameter.type = static_cast<Parameter::Type>(found - kTypeNames);
  return parameter;
}

}  // namespace

Schema parse_schema(std::string_view text) {
  Schema schema{.text = text};
  bool is_positional = true;
  for (std::string_view parameters = take(text, "->"); !parameters.empty();) {
    const std::string_view parameter = take(parameters, ",");
    if (parameter != "*") {
      schema.parameters.push_back(parse_parameter(parameter));
      schema.positional_count += is_positional ? 1 : 0;
    }
    is_positional &= !parameter.starts_with('*');
  }
  for (std::string_view results = take(text, "|"); !results.empty();)
    schema.results.push_back(take(results, ","));
  return schema;
}

std::string_view name_of(Parameter::Type type) { return kTypeNames[static_cast<int>(type)]; }

}  // namespace rushlight
