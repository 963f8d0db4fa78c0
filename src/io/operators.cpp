#include "io/operators.h"

namespace rushlight::io {
namespace {

using ArgumentKind = NamedArgument::Kind;
using ParameterType = Parameter::Type;
using TypeOf = std::function<TensorType(TensorId)>;

/// By tag.
constexpr ArgumentKind kArgumentKinds[] = {ArgumentKind::None,    ArgumentKind::Tensors, ArgumentKind::Number,
                                           ArgumentKind::Literal, ArgumentKind::Sizes,   ArgumentKind::Ints,
                                           ArgumentKind::Real,    ArgumentKind::Text};

bool suits(const Parameter& parameter, const NamedArgument& argument, const TypeOf& type_of) {
  const ArgumentKind kind = argument.kind;
  if (kind == ArgumentKind::None) return parameter.optional;
  const bool is_single = argument.values.size() == 1, is_tensor = kind == ArgumentKind::Tensors && is_single;
  const bool is_wide = argument.dtype == DType::Int64 || argument.dtype == DType::Float64;
  const bool is_number =
      is_single && ((kind == ArgumentKind::Literal && is_wide) ||
                    (kind == ArgumentKind::Number && (is_wide || argument.dtype == DType::Bool)));
  switch (parameter.type) {
    case ParameterType::Tensor: return is_tensor;
    case ParameterType::Tensors: return kind == ArgumentKind::Tensors;
    case ParameterType::Number: return is_number || (is_tensor && type_of(argument.values[0]).rank == 0);
    case ParameterType::Operand:
    case ParameterType::Exponent: return is_number || is_tensor;
    case ParameterType::Size: return kind == ArgumentKind::Sizes && is_single;
    case ParameterType::Sizes: return kind == ArgumentKind::Sizes;
    case ParameterType::Int: return kind == ArgumentKind::Ints && is_single;
    case ParameterType::Ints: return kind == ArgumentKind::Ints;
    case ParameterType::Bool:
      return kind == ArgumentKind::Ints && is_single && (argument.values[0] & ~1) == 0;
    case ParameterType::Float: return kind == ArgumentKind::Real && is_single;
    case ParameterType::Text: return kind == ArgumentKind::Text;
    case ParameterType::DType: return kind == ArgumentKind::DType;
  }
  return false;
}

ArgumentForm take_argument(const NamedArgument& argument, const TypeOf& type_of, ResolvedCall& call) {
  if (argument.kind == ArgumentKind::DType)
    return {ArgumentForm::kInts, 1, {static_cast<int64_t>(argument.dtype)}};
  const auto tag =
      static_cast<ArgumentForm::Tag>(std::ranges::find(kArgumentKinds, argument.kind) - kArgumentKinds);
  const bool is_number = tag == ArgumentForm::kNumber || tag == ArgumentForm::kLiteral;
  ArgumentForm form{
      tag, is_number ? static_cast<size_t>(argument.dtype) : argument.values.size(), {}, argument.text};
  for (const int64_t value : argument.values) {
    switch (tag) {
      case ArgumentForm::kTensors:
        form.ints.push_back(type_word(type_of(value)));
        call.tensors.push_back(value);
        break;
      case ArgumentForm::kNumber:
      case ArgumentForm::kSizes:
        if (value < 0) fail_damaged("there is no formula {}", value);
        (is_number ? call.numbers : call.sizes).push_back({value});
        break;
      default: form.ints.push_back(value);
    }
  }
  return form;
}

std::optional<ResolvedCall> try_overload(const Call& call, const Operator& op, const Overload& overload,
                                         const TypeOf& type_of) {
  ResolvedCall resolved{{&op, &overload, {}, call.default_float}};
  size_t named_count = 0;
  for (const Parameter& parameter : overload.schema.parameters) {
    const auto given = std::ranges::find(call.arguments, parameter.name, &NamedArgument::name);
    if (given != call.arguments.end()) {
      if (!suits(parameter, *given, type_of)) return std::nullopt;
      resolved.form.arguments.push_back(take_argument(*given, type_of, resolved));
      ++named_count;
      continue;
    }
    // The operator has gained this parameter since the file was written.
    if (parameter.default_text.empty()) return std::nullopt;
    Operands operands;
    resolved.form.arguments.push_back(default_form(overload, resolved.form.arguments.size(), operands));
    for (const int64_t size : operands.sizes) resolved.sizes.push_back({.value = size});
    for (const int64_t bits : operands.numbers) resolved.numbers.push_back({.value = bits});
  }
  return named_count == call.arguments.size() ? std::optional(std::move(resolved)) : std::nullopt;
}

}  // namespace

const char* why_not_exportable(const Operator& op) {
  if ((op.traits & kHasEffects) != 0)
    return "it is a collective, and an exported program runs in one process; export the module inside the "
           "wrapper";
  // These trust their callers: the tape, the recorder, and the backend for PyTorch.
  constexpr std::string_view kTrusting[] = {"_unslice",    "_unstride",          "_sum_to",
                                            "_read_size",  "_attention_forward", "_attention_backward",
                                            "_standardize"};
  if (std::ranges::count(kTrusting, op.name) > 0) return "it belongs to a backward pass or to compile";
  return nullptr;
}

std::vector<NamedArgument> arguments_of(const CallForm& call, const OperandSource& next) {
  std::vector<NamedArgument> arguments;
  for (const ArgumentForm& form : call.arguments) {
    const Parameter& parameter = call.overload->schema.parameters[arguments.size()];
    NamedArgument& argument =
        arguments.emplace_back(NamedArgument{std::string(parameter.name), kArgumentKinds[form.tag]});
    const auto take = [&](const std::function<int64_t()>& source, size_t count) {
      std::generate_n(std::back_inserter(argument.values), count, source);
    };
    if (form.tag == ArgumentForm::kNumber || form.tag == ArgumentForm::kLiteral)
      argument.dtype = static_cast<DType>(form.count);
    if (form.tag == ArgumentForm::kTensors) {
      take(next.tensor, form.count);
    } else if (form.tag == ArgumentForm::kSizes) {
      take(next.size, form.count);
    } else if (form.tag == ArgumentForm::kNumber) {
      take(next.number, 1);
    } else if (form.tag == ArgumentForm::kText) {
      argument.text = form.text;
    } else if (form.tag == ArgumentForm::kInts && parameter.type == ParameterType::DType) {
      argument.kind = ArgumentKind::DType;
      argument.dtype = static_cast<DType>(form.ints[0]);
    } else {
      argument.values.assign(form.ints.begin(), form.ints.end());
    }
  }
  return arguments;
}

ResolvedCall resolve_call(const Call& call, const TypeOf& type_of) {
  const auto found = all_operators().find(call.name);
  if (found == all_operators().end()) fail_unknown("operator", call.name);
  const Operator& op = found->second;
  if (const char* reason = why_not_exportable(op)) fail_damaged("it calls {}, but {}", op.name, reason);
  if (!is_floating(call.default_float)) fail_damaged("its default dtype is {}", call.default_float);
  for (const Overload& overload : op.overloads) {
    if (!overload.define) continue;
    if (std::optional<ResolvedCall> resolved = try_overload(call, op, overload, type_of))
      return std::move(*resolved);
  }
  std::string names;
  for (const NamedArgument& argument : call.arguments) names += (names.empty() ? "" : ", ") + argument.name;
  fail_unknown("call", fmt::format("{}({})", call.name, names));
}

}  // namespace rushlight::io
