// Version 1 of the graph's format: the fields of each structure in order, and the word for each choice.
// Files that exist depend on all of it. A new word may be added; any other change needs a new version.
#pragma once

#include "io/contents.h"

namespace rushlight::io {

template <class Enum>
using Word = std::pair<Enum, std::string_view>;

/// `kWords` spells each value of an enum, or each alternative of a variant in order. `kWhat` is for errors.
template <class T>
struct Vocabulary;

template <>
struct Vocabulary<DType> {
  using enum DType;
  static constexpr std::string_view kWhat = "dtype";
  static constexpr Word<DType> kWords[] = {{Bool, "bool"},       {UInt8, "uint8"},       {Int8, "int8"},
                                           {Int16, "int16"},     {Int32, "int32"},       {Int64, "int64"},
                                           {Float16, "float16"}, {BFloat16, "bfloat16"}, {Float32, "float32"},
                                           {Float64, "float64"}};
};

template <>
struct Vocabulary<ErrorKind> {
  using enum ErrorKind;
  static constexpr std::string_view kWhat = "kind of error";
  static constexpr Word<ErrorKind> kWords[] = {
      {Runtime, "runtime"}, {Index, "index"}, {Value, "value"}, {Type, "type"}, {NotImplemented, "lacking"}};
};

template <>
struct Vocabulary<SizeProgram::Op> {
  using enum SizeProgram::Op;
  static constexpr std::string_view kWhat = "formula";
  static constexpr Word<SizeProgram::Op> kWords[] = {{Constant, "constant"}, {Given, "given"}, {Add, "+"},
                                                     {Multiply, "*"},        {FloorDiv, "//"}, {Min, "min"},
                                                     {Max, "max"},           {Real, "real"},   {Equal, "=="},
                                                     {NotEqual, "!="},       {AtLeast, ">="}};
};

template <>
struct Vocabulary<RealOp> {
  static constexpr std::string_view kWhat = "formula";
  using enum RealOp;
  static constexpr Word<RealOp> kWords[] = {{Add, "add"},
                                            {Subtract, "sub"},
                                            {Multiply, "mul"},
                                            {Divide, "truediv"},
                                            {FloorDivide, "floordiv"},
                                            {Modulo, "mod"},
                                            {Power, "pow"},
                                            {Min, "min"},
                                            {Max, "max"},
                                            {Negate, "neg"},
                                            {Abs, "abs"},
                                            {Sqrt, "sqrt"},
                                            {Exp, "exp"},
                                            {Log, "log"},
                                            {Log2, "log2"},
                                            {Sin, "sin"},
                                            {Cos, "cos"},
                                            {Tan, "tan"},
                                            {Tanh, "tanh"},
                                            {FromInteger, "float"},
                                            {Floor, "floor"},
                                            {Ceil, "ceil"},
                                            {Truncate, "trunc"},
                                            {Round, "round"},
                                            {Less, "lt"},
                                            {LessEqual, "le"},
                                            {Equal, "eq"},
                                            {SameBits, "same_bits"}};
};

template <>
struct Vocabulary<ViewStep::Kind> {
  using enum ViewStep::Kind;
  static constexpr std::string_view kWhat = "view";
  static constexpr Word<ViewStep::Kind> kWords[] = {
      {Permute, "permute"},     {Slice, "slice"},     {Select, "select"},
      {Unsqueeze, "unsqueeze"}, {Squeeze, "squeeze"}, {Expand, "expand"},
      {Reshape, "reshape"},     {Regroup, "regroup"}, {Strided, "strided"}};
};

template <>
struct Vocabulary<NamedArgument::Kind> {
  using Kind = NamedArgument::Kind;
  static constexpr std::string_view kWhat = "kind of argument";
  static constexpr Word<Kind> kWords[] = {
      {Kind::None, "none"},       {Kind::Tensors, "tensors"}, {Kind::Number, "number"},
      {Kind::Literal, "literal"}, {Kind::Sizes, "sizes"},     {Kind::Ints, "ints"},
      {Kind::Real, "real"},       {Kind::Text, "text"},       {Kind::DType, "dtype"}};
};

template <>
struct Vocabulary<NamedTensor::Role> {
  using Role = NamedTensor::Role;
  static constexpr std::string_view kWhat = "role of a tensor";
  static constexpr Word<Role> kWords[] = {{Role::Parameter, "parameter"},
                                          {Role::FrozenParameter, "frozen"},
                                          {Role::Buffer, "buffer"},
                                          {Role::Constant, "constant"}};
};

template <>
struct Vocabulary<Node> {
  static constexpr std::string_view kWhat = "node";
  static constexpr std::string_view kWords[] = {"load", "call", "view", "write"};
};

template <>
struct Vocabulary<decltype(Step::work)> {
  static constexpr std::string_view kWhat = "step";
  static constexpr std::string_view kWords[] = {"segment", "compute", "fetch",   "read",   "draw",
                                                "move",    "assign",  "release", "branch", "loop"};
};

/// Empty if the format has none.
template <class Enum>
std::string_view word_for(Enum value) {
  for (const auto& [known, word] : Vocabulary<Enum>::kWords) {
    if (known == value) return word;
  }
  return {};
}

// Each calls `each` with the fields. Which come later may depend on those before, which a reader has filled.

void fields(auto& each, TensorType& x) { each(x.dtype, x.rank); }
void fields(auto& each, NamedSize& x) { each(x.name, x.low, x.high); }
void fields(auto& each, Extent& x) { each(x.size, x.scale, x.offset); }
void fields(auto& each, Input& x) { each(x.name, x.dtype, x.shape, x.is_written); }
void fields(auto& each, Output& x) { each(x.name, x.type); }
void fields(auto& each, Weight& x) { each(x.offset, x.bytes, x.is_state); }
void fields(auto& each, NamedTensor& x) {
  each(x.name, x.role, x.weight, x.dtype, x.sizes, x.strides, x.offset);
}

void fields(auto& each, Formula& x) {
  each(x.op);
  if (x.op == SizeProgram::Op::Constant || x.op == SizeProgram::Op::Given) return each(x.value);
  if (x.op == SizeProgram::Op::Real) each(x.real);
  each(x.a, x.b);
}

void fields(auto& each, NamedArgument& x) {
  using Kind = NamedArgument::Kind;
  each(x.name, x.kind);
  if (x.kind == Kind::Number || x.kind == Kind::Literal || x.kind == Kind::DType) each(x.dtype);
  if (x.kind == Kind::Text) return each(x.text);
  if (x.kind != Kind::None && x.kind != Kind::DType) each(x.values);
}

void fields(auto& each, Load& x) { each(x.buffer, x.dtype, x.offset, x.sizes, x.strides); }
void fields(auto& each, Call& x) { each(x.name, x.default_float, x.arguments, x.results); }
void fields(auto& each, View& x) { each(x.kind, x.source, x.structure, x.sizes, x.aliases); }
void fields(auto& each, Write& x) { each(x.destination, x.value); }
void fields(auto& each, Placement& x) { each(x.tensor, x.order, x.buffer); }

void fields(auto& each, Segment& x) { each(x.nodes, x.placements); }
void fields(auto& each, Compute& x) { each(x.first, x.end, x.error, x.message); }
void fields(auto& each, Fetch& x) { each(x.buffer, x.weight, x.copies); }
void fields(auto& each, Read& x) { each(x.buffer, x.dtype, x.position, x.result); }
void fields(auto& each, Draw& x) { each(x.result); }
void fields(auto& each, Move& x) { each(x.from, x.to); }
void fields(auto& each, Assign& x) { each(x.from, x.to); }
void fields(auto& each, Release& x) { each(x.buffer); }
void fields(auto& each, Branch& x) { each(x.predicate, x.when_true, x.when_false); }
void fields(auto& each, Loop& x) { each(x.test, x.predicate, x.body); }
void fields(auto& each, Step& x) { each(x.work); }

void fields(auto& each, Guard& x) { each(x.slot, x.text); }
void fields(auto& each, Result& x) { each(x.buffer, x.sizes); }
void fields(auto& each, Trace& x) {
  each(x.formulas, x.guard_end, x.guards, x.buffer_count, x.steps, x.results);
}
void fields(auto& each, Attachment& x) { each(x.name, x.bytes); }
void fields(auto& each, Contents& x) {
  each(x.sizes, x.inputs, x.outputs, x.weights, x.tensors, x.traces, x.attachments);
}

}  // namespace rushlight::io
