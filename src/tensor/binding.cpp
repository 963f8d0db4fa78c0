#include "tensor/binding.h"

#include <charconv>

#include "tensor/placement.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

using Kind = Argument::Kind;
using Type = Parameter::Type;

Argument parse_default(std::string_view text) {
  if (text.empty() || text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text == "()") return std::vector<int64_t>();
  if (text.starts_with('\'')) {
    Argument argument = "";
    argument.text = text.substr(1, text.size() - 2);
    return argument;
  }
  const char* const end = text.data() + text.size();
  if (int64_t integer = 0; std::from_chars(text.data(), end, integer).ptr == end) return integer;
  double real = 0;
  ensure(std::from_chars(text.data(), end, real).ptr == end, "a schema's default is a literal");
  return real;
}

void add_overload(std::map<std::string_view, Operator>& table, std::string_view name, Overload overload) {
  for (const Parameter& parameter : overload.schema.parameters)
    overload.defaults.push_back(parse_default(parameter.default_text));
  Operator& op = table[name];
  op.name = name;
  op.traits |= overload.traits;
  op.overloads.push_back(std::move(overload));
}

std::map<std::string_view, Operator>& table() {
  static auto& operators =
      *new std::map<std::string_view, Operator>;  // Never destroyed: signatures point into it.
  return operators;
}

bool is_number(const Argument& argument) {
  return argument.kind >= Kind::Bool && argument.kind <= Kind::Float;
}

bool is_index(const Tensor& tensor) { return tensor->rank() == 0 && is_integer(tensor->dtype); }

bool is_int(const Argument& argument) {
  return argument.kind == Kind::Int || (argument.kind == Kind::Tensor && is_index(argument.tensor));
}

bool fits(const Parameter& parameter, const Argument& argument) {
  if (argument.kind == Kind::None) return parameter.optional;
  const bool is_tensor = argument.kind == Kind::Tensor;
  switch (parameter.type) {
    case Type::Tensor: return is_tensor;
    case Type::Tensors:
      return argument.kind == Kind::Tensors || (argument.kind == Kind::Ints && argument.ints.empty());
    case Type::Float:
    case Type::Number: return is_number(argument) || (is_tensor && argument.tensor->rank() == 0);
    case Type::Operand:
    case Type::Exponent: return is_tensor || is_number(argument);
    case Type::Size:
    case Type::Int: return is_int(argument);
    case Type::Sizes:
    case Type::Ints:
      return argument.kind == Kind::Ints || is_int(argument) ||
             (argument.kind == Kind::Tensors &&
              std::all_of(argument.tensors.begin(), argument.tensors.end(), is_index));
    case Type::Bool: return argument.kind == Kind::Bool;
    case Type::Text: return argument.kind == Kind::Text;
    case Type::DType: return argument.kind == Kind::DType;
  }
  return false;
}

bool answers_to(std::string_view parameter, std::string_view keyword) {
  return parameter == keyword || (parameter == "dim" && keyword == "axis") ||
         (parameter == "keepdim" && keyword == "keepdims") ||
         (parameter == "input" &&
          (keyword == "x" || keyword == "a" || keyword == "x1" || keyword == "self")) ||
         (parameter == "other" && keyword == "x2") || (parameter == "src" && keyword == "other");
}

bool try_bind(const Overload& overload, std::span<const Argument> positional,
              std::span<const Keyword> keywords, BoundCall& call) {
  const std::vector<Parameter>& parameters = overload.schema.parameters;
  const size_t count = overload.schema.positional_count;
  const bool gathers = positional.size() > count;
  if (gathers &&
      (count == 0 || !parameters[count - 1].variadic ||
       !std::all_of(positional.begin() + static_cast<ptrdiff_t>(count - 1), positional.end(), is_int))) {
    return false;
  }
  Bound& bound = call.arguments;
  bound.clear();
  bound.resize(parameters.size(), nullptr);
  for (size_t index = 0; index < std::min(count, positional.size()); ++index)
    bound[index] = &positional[index];
  call.out = {};
  for (const Keyword& keyword : keywords) {
    size_t index = 0;
    while (index < parameters.size() && !answers_to(parameters[index].name, keyword.name)) ++index;
    if (index < parameters.size() && !bound[index]) {
      bound[index] = &keyword.value;
    } else if (keyword.name == "out" &&
               (keyword.value.kind <= Kind::Tensor || keyword.value.kind == Kind::Tensors) &&
               (overload.traits & (kFunction | kMethod)) != kMethod) {
      call.out = keyword.value.kind == Kind::None ? nullptr : &keyword.value;
    } else {
      return false;
    }
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (bound[index] ? !fits(parameters[index], *bound[index]) : parameters[index].default_text.empty())
      return false;
    if (!bound[index]) bound[index] = &overload.defaults[index];
  }
  if (gathers) {
    SizeList sizes;
    for (const Argument& argument : positional.subspan(count - 1)) sizes.push_back(size_of(argument));
    call.gathered = argument_of(sizes);
    bound[count - 1] = &call.gathered;
  }
  call.overload = &overload;
  return true;
}

std::string_view describe(const Argument& argument) {
  constexpr std::string_view kNames[] = {"None", "Tensor", "bool", "int",    "float",
                                         "str",  "dtype",  "ints", "Tensors"};
  return kNames[static_cast<int>(argument.kind)];
}

}  // namespace

bool register_native(const char* name, const char* schema, unsigned traits, const char* doc, Native native) {
  add_overload(table(), name,
               {.schema = parse_schema(schema), .traits = traits, .doc = doc, .native = native});
  return true;
}

const std::map<std::string_view, Operator>& all_operators() {
  [[maybe_unused]] static const bool kHasDefinitions = [] {
    for (const OperatorDefinition& op : operator_definitions())
      add_overload(table(), op.name, {op.schema, op.traits, op.doc, op.define});
    return true;
  }();
  return table();
}

void bind(const Operator& op, std::span<const Argument> positional, std::span<const Keyword> keywords,
          BoundCall& call) {
  for (const Overload& overload : op.overloads) {
    if (try_bind(overload, positional, keywords, call)) return;
  }
  std::string given, expected;
  for (const Argument& argument : positional)
    given += fmt::format("{}{}", given.empty() ? "" : ", ", describe(argument));
  for (const Keyword& keyword : keywords) {
    given += fmt::format("{}{}={}", given.empty() ? "" : ", ", keyword.name, describe(keyword.value));
  }
  for (const Overload& overload : op.overloads) {
    const std::string_view text = overload.schema.text;
    expected += fmt::format("\n  {}({})", op.name, text.substr(0, text.find(" ->")));
  }
  fail(ErrorKind::Type, "{}: the arguments ({}) do not fit; expected{}{}", op.name, given,
       op.overloads.size() > 1 ? " one of" : "", expected);
}

Bits single_element(const Tensor& tensor, const char* reason) {
  fix_sizes(impl_of(tensor));
  if (tensor->numel != 1) {
    fail("{}: a tensor with {} elements is not a single number; index or reduce it first", reason,
         tensor->numel);
  }
  Bits bits = 0;
  settled_storage(tensor, reason);
  read_bytes(&bits, *tensor->storage, tensor->offset * item_size(tensor->dtype), item_size(tensor->dtype));
  return bits;
}

Argument argument_of(Size size) {
  size = current(size);
  Argument argument = size.hint();
  if (!size.is_constant()) argument.formulas = scope_of(size).arena.make(size);
  return argument;
}

Argument argument_of(const SizeList& sizes) {
  if (!sizes.is_symbolic()) return IntSpan(sizes);
  const Shape formulas = sizes.formulas();
  Argument argument = IntSpan(hints_of(formulas));
  const Size* symbolic =
      std::find_if(formulas.begin(), formulas.end(), [](Size x) { return !x.is_constant(); });
  if (symbolic != formulas.end())
    argument.formulas = scope_of(*symbolic).arena.copy(ShapeSpan(formulas)).data();
  return argument;
}

void fix_argument(const Argument& argument) {
  if (argument.tensor) fix_geometry(impl_of(argument.tensor));
  for (const Tensor& tensor : argument.tensors) fix_geometry(impl_of(tensor));
  if (!argument.formulas) return;
  if (argument.kind == Kind::Float) {
    specialize_real(*formulas_in(argument));
  } else {
    ints_of(argument);
  }
}

Size size_of(const Argument& argument) {
  if (argument.formulas) return current(*formulas_in(argument));
  if (argument.kind != Kind::Tensor) return argument.integer;
  if (!tracer() || argument.tensor->rank() > 0) return int_of(argument);
  return tracer()->read(argument.tensor, geometry_of(impl_of(argument.tensor)).offset, {});
}

SizeList sizes_of(const Argument& argument) {
  if (argument.kind == Kind::Ints && !argument.formulas) return IntSpan(argument.ints);
  if (argument.kind == Kind::Ints) return ShapeSpan(formulas_in(argument), argument.ints.size());
  if (argument.kind != Kind::Tensors) return {size_of(argument)};
  SizeList sizes;
  for (const Tensor& tensor : argument.tensors) sizes.push_back(size_of(Argument(tensor)));
  return sizes;
}

int64_t int_of(const Argument& argument) {
  if (argument.formulas) return specialize(size_of(argument));
  if (argument.kind != Kind::Tensor) return argument.integer;
  return decode<int64_t>(single_element(argument.tensor, "using a tensor as an int"), argument.tensor->dtype);
}

Ints ints_of(const Argument& argument) {
  if (argument.kind == Kind::Ints && !argument.formulas) return IntSpan(argument.ints);
  if (argument.kind != Kind::Ints && argument.kind != Kind::Tensors) return {int_of(argument)};
  Ints ints;
  for (const Size size : sizes_of(argument).formulas()) ints.push_back(specialize(size));
  return ints;
}

}  // namespace rushlight
