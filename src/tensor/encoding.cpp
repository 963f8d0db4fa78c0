// Splits a call into structure, which is interned as a Signature, and operands.
#include "tensor/encoding.h"

namespace rushlight {
namespace {

using Kind = Argument::Kind;
using Type = Parameter::Type;
using Words = SmallVector<int64_t, 32>;

/// Each argument's words start with one of these in the low byte, and a count or dtype above it.
using Tag = ArgumentForm::Tag;
using enum ArgumentForm::Tag;

int64_t head(Tag tag, size_t detail) { return static_cast<int64_t>(detail << 8 | tag); }

double real_of(const Argument& argument) {
  if (argument.kind == Kind::Tensor) {
    return decode<double>(single_element(argument.tensor, "using a tensor as a float"),
                          argument.tensor->dtype);
  }
  fix_argument(argument);
  return argument.kind == Kind::Float ? argument.real : static_cast<double>(argument.integer);
}

/// A special exponent is structure, so its formula is fixed. Any other value stays an operand.
bool is_special(const Argument& exponent) {
  if (exponent.kind == Kind::Bool || (exponent.formulas && is_unbacked(*formulas_in(exponent)))) return false;
  if (!is_special_exponent(exponent.kind == Kind::Float ? exponent.real
                                                        : static_cast<double>(exponent.integer)))
    return false;
  fix_argument(exponent);
  return true;
}

void encode_tensors(std::span<const Tensor> tensors, Words& words, Operands& operands) {
  words.push_back(head(kTensors, tensors.size()));
  for (const Tensor& tensor : tensors) {
    if (!tensor) fail(ErrorKind::Type, "a list of tensors holds no tensor at one place");
    words.push_back(type_word({tensor->dtype, tensor->rank()}));
    operands.tensors.push_back(&impl_of(tensor));
  }
}

void encode_number(const Argument& argument, bool is_literal, Words& words, Operands& operands) {
  const DType dtype = argument.kind == Kind::Float ? DType::Float64
                      : argument.kind == Kind::Int ? DType::Int64
                                                   : DType::Bool;
  const Bits bits = argument.kind == Kind::Float ? to_bits(argument.real) : to_bits(argument.integer);
  words.push_back(head(is_literal ? kLiteral : kNumber, static_cast<size_t>(dtype)));
  if (is_literal) {
    words.push_back(static_cast<int64_t>(bits));
  } else {
    operands.numbers.push_back(argument.formulas ? *formulas_in(argument) : static_cast<int64_t>(bits));
  }
}

void encode_argument(Type type, const Argument& argument, bool is_default, Words& words, Operands& operands) {
  if (argument.kind == Kind::None) return words.push_back(kNone);
  switch (type) {
    case Type::Tensors: return encode_tensors(argument.tensors, words, operands);
    case Type::Tensor:
    case Type::Number:
    case Type::Operand:
    case Type::Exponent: {
      if (argument.kind == Kind::Tensor) return encode_tensors({&argument.tensor, 1}, words, operands);
      const bool is_literal =
          (type == Type::Exponent && is_special(argument)) || (is_default && argument.kind != Kind::Bool);
      return encode_number(argument, is_literal, words, operands);
    }
    case Type::Size:
    case Type::Sizes: {
      const SizeList sizes = sizes_of(argument);
      words.push_back(head(kSizes, sizes.size()));
      return operands.sizes.append(sizes);
    }
    case Type::Int:
    case Type::Ints:
    case Type::Bool:
    case Type::DType: {
      const Ints ints = ints_of(argument);
      words.push_back(head(kInts, ints.size()));
      return words.append(ints);
    }
    case Type::Float: return words.append(Ints{kReal, std::bit_cast<int64_t>(real_of(argument))});
    case Type::Text: words.push_back(head(kText, argument.text.size())); return words.append(argument.text);
  }
}

/// The argument as people write it, if it is part of the structure.
std::string setting_of(Type type, const ArgumentForm& form) {
  if (form.tag == kText) return fmt::format("'{}'", form.text);
  if (form.tag == kNumber) return static_cast<DType>(form.count) == DType::Float64 ? "<float>" : "<int>";
  if (form.tag == kReal || (form.tag == kLiteral && static_cast<DType>(form.count) == DType::Float64))
    return fmt::format("{}", std::bit_cast<double>(form.ints[0]));
  if (form.tag != kInts && form.tag != kLiteral) return "";
  if (type == Type::Bool) return form.ints[0] != 0 ? "True" : "False";
  if (type == Type::DType) return std::string(name_of(static_cast<DType>(form.ints[0])));
  return form.ints.size() == 1 ? std::to_string(form.ints[0]) : fmt::format("{}", form.ints);
}

Values define(const Overload& overload, const std::vector<ArgumentForm>& forms,
              const TracedOperands& operands) {
  SmallVector<TracedArgument, 6> arguments(forms.size());
  std::span<const Value> tensors = operands.tensors;
  ShapeSpan sizes = operands.sizes;
  const Value* number = operands.numbers.data();
  for (size_t index = 0; index < forms.size(); ++index) {
    const ArgumentForm& form = forms[index];
    TracedArgument& argument = arguments[index];
    switch (form.tag) {
      case kNone: argument.is_none = true; break;
      case kTensors:
        argument.values = std::exchange(tensors, tensors.subspan(form.count)).first(form.count);
        break;
      case kNumber: argument.values = {*number++}; break;
      case kLiteral:
        argument.values = {static_cast<DType>(form.count) == DType::Int64
                               ? Value(form.ints[0])
                               : Value(std::bit_cast<double>(form.ints[0]))};
        break;
      case kSizes: argument.sizes = std::exchange(sizes, sizes.subspan(form.count)).first(form.count); break;
      case kInts: argument.ints = form.ints; break;
      case kReal: argument.real = std::bit_cast<double>(form.ints[0]); break;
      case kText: argument.text = form.text; break;
    }
  }
  return overload.define(arguments.data());
}

std::vector<ArgumentForm> forms_in(IntSpan words) {
  std::vector<ArgumentForm> forms;
  while (!words.empty()) {
    ArgumentForm& form = forms.emplace_back(
        ArgumentForm{static_cast<Tag>(words[0] & 0xFF), static_cast<size_t>(words[0] >> 8)});
    const bool is_listed = form.tag == kTensors || form.tag == kInts || form.tag == kText;
    form.ints = words.subspan(1, is_listed ? form.count : form.tag == kLiteral || form.tag == kReal ? 1 : 0);
    words = words.subspan(1 + form.ints.size());
    if (form.tag == kText) form.text.assign(form.ints.begin(), form.ints.end());
  }
  return forms;
}

struct InternedSignature : Counted {
  InternedSignature(Words key, uint64_t key_hash, Signature made)
      : words(std::move(key)), hash(key_hash), signature(std::move(made)) {
    signature.owner = this;
  }

  Words words;
  uint64_t hash;
  Signature signature;
};

/// A structural argument may change with every call, so signatures that nothing else holds are dropped.
class SignatureTable {
 public:
  InternedSignature* find(uint64_t hash, const Words& words) const {
    return table_.find(hash, [&](const InternedSignature& other) { return other.words == words; });
  }

  InternedSignature* add(InternedSignature* made) {
    if (all_.size() >= next_sweep_) sweep();
    return table_.insert(made->hash, all_.emplace_back(made).get());
  }

 private:
  static constexpr size_t kAddedBetweenSweeps = 4096;

  void sweep() {
    std::erase_if(all_, [](const Ref<InternedSignature>& entry) { return entry->references == 1; });
    table_ = {};
    for (const Ref<InternedSignature>& entry : all_) table_.insert(entry->hash, entry.get());
    next_sweep_ = all_.size() + std::max(all_.size() / 4, kAddedBetweenSweeps);
  }

  std::vector<Ref<InternedSignature>> all_;
  InternTable<InternedSignature> table_;
  size_t next_sweep_ = kAddedBetweenSweeps;
};

}  // namespace

Values CallForm::operator()(const TracedOperands& operands) const {
  const DefaultFloatScope scope(default_float);
  return define(*overload, arguments, operands);
}

Signature signature_of(CallForm call) {
  const Schema& schema = call.overload->schema;
  Signature signature{.name = std::string(call.op->shown_name()), .traits = call.overload->traits};
  signature.visible_results = std::max<size_t>(schema.results.size(), 1);
  for (size_t index = 0; index < call.arguments.size(); ++index) {
    const ArgumentForm& form = call.arguments[index];
    for (const int64_t word : form.tag == kTensors ? IntSpan(form.ints) : IntSpan())
      signature.tensors.push_back({static_cast<DType>(word & 0xFF), word >> 8});
    if (form.tag == kNumber) signature.numbers.push_back(static_cast<DType>(form.count));
    if (form.tag == kSizes) signature.size_count += form.count;
    const Parameter& parameter = schema.parameters[index];
    const std::string setting = setting_of(parameter.type, form);
    if (!setting.empty() && setting != parameter.default_text)
      signature.settings +=
          fmt::format("{}{}={}", signature.settings.empty() ? "" : ", ", parameter.name, setting);
  }
  signature.define = std::move(call);
  return signature;
}

ArgumentForm default_form(const Overload& overload, size_t parameter, Operands& operands) {
  Words words;
  encode_argument(overload.schema.parameters[parameter].type, overload.defaults[parameter], true, words,
                  operands);
  return forms_in(words)[0];
}

Signature& encode(const Operator& op, const BoundCall& call, Operands& operands) {
  static auto& table = *new SignatureTable;  // Never destroyed: tensors may outlive statics.
  const Overload& overload = *call.overload;
  Words words{std::bit_cast<int64_t>(&overload), static_cast<int64_t>(default_float())};
  for (size_t index = 0; index < call.arguments.size(); ++index) {
    const Argument* argument = call.arguments[index];
    encode_argument(overload.schema.parameters[index].type, *argument, argument == &overload.defaults[index],
                    words, operands);
  }
  uint64_t hash = 0;
  for (const int64_t word : words) hash = hash * 31 + static_cast<uint64_t>(word);
  hash = hash_mix(0, hash);
  InternedSignature* found = table.find(hash, words);
  if (!found) {
    CallForm form{&op, &overload, forms_in(IntSpan(words).subspan(2)), default_float()};
    found = table.add(new InternedSignature(words, hash, signature_of(std::move(form))));
  }
  operands.signature_owner = Ref<Counted>(found);
  return found->signature;
}

}  // namespace rushlight
