// The meaning of base/scalar_op.h, as source text.
#include "backends/gpu/code.h"
#include "base/error.h"

namespace rushlight::gpu {
namespace {

constexpr std::string_view kScalarFunctions = R"(typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef unsigned int u32;
FUNCTION int rl_divide(int n, i64 magic) {
  return (int)((rl_mul_high((u32)n, (u32)(magic >> 8)) + (u32)n) >> (int)(magic & 31));
}
FUNCTION float rl_from_bfloat16(u16 x) { return rl_float((u32)x << 16); }
FUNCTION u16 rl_to_bfloat16(float x) {
  const u32 bits = rl_float_bits(x);
  return (u16)(x != x ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}
FUNCTION float rl_from_float16(u16 x) {
  const u32 size = x & 0x7FFFu;
  const u32 wide = size < 0x400u ? rl_float_bits((float)size * rl_float(0x33800000u))
                                 : (size << 13) + (size < 0x7C00u ? 112u << 23 : 224u << 23);
  return rl_float(wide | (u32)(x & 0x8000u) << 16);
}
FUNCTION u16 rl_to_float16(float x) {
  const u32 size = rl_float_bits(x) & 0x7FFFFFFFu, rebased = size - (112u << 23);
  const u32 narrow = size > 0x7F800000u    ? 0x7E00u
                     : size >= 0x477FF000u ? 0x7C00u
                     : size < 0x38800000u  ? rl_float_bits(rl_float(size) + 0.5f) - 0x3F000000u
                                           : (rebased + 0xFFFu + (rebased >> 13 & 1u)) >> 13;
  return (u16)((rl_float_bits(x) >> 16 & 0x8000u) | narrow);
}
FUNCTION u64 rl_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 power = 1, square = (u64)base;
  for (u64 rest = (u64)(exponent < 0 ? exponent & 1 : exponent); rest != 0; rest >>= 1, square *= square)
    if (rest & 1) power *= square;
  return power;
}
)";

/// Swaps in the whole word that holds the element, until no other thread has come between.
constexpr std::string_view kAtomicFunction = R"(FUNCTION void {name}(GLOBAL {type}* at, {type} x) {{
{native}  const int lead = (int)((u64)at & {spare}), shift = 8 * lead;
  GLOBAL u{bits}* const word = (GLOBAL u{bits}*)((GLOBAL char*)at - lead);
  for (u{bits} seen = *(volatile GLOBAL u{bits}*)word;;) {{
    const {type} old = {old}, next = {next};
    const u{bits} wanted = seen ^ (u{bits})(({old_bits} ^ {next_bits}) << shift);
    if (wanted == seen) return;
    const u{bits} found = rl_swap{bits}(word, seen, wanted);
    if (found == seen) return;
    seen = found;
  }}
{native_end}}}
)";

bool is_half_type(DType dtype) { return compute_type(dtype) != dtype; }
const char* unsigned_text(DType dtype) { return item_size(dtype) == 8 ? "u64" : "u32"; }

std::string widened_text(DType dtype, std::string_view x) {
  return is_half_type(dtype) && !x.empty() ? fmt::format("rl_from_{}({})", dtype, x) : std::string(x);
}

std::string cast_text(DType to, DType from, std::string_view given) {
  if (to == from) return std::string(given);
  const std::string x = widened_text(from, given);
  if (is_half_type(to)) return fmt::format("rl_to_{}((float){})", to, x);
  if (to == DType::Bool) return fmt::format("(u8)({} != 0)", x);
  if (is_floating(to) || !is_floating(from)) return fmt::format("({}){}", type_text(to), x);
  const DType wide = to == DType::Int64 ? to : DType::Int32, real = compute_type(from);
  const double limit = to == DType::Int64 ? 0x1p63 : 0x1p31;
  return fmt::format("({0})({1} >= -{2} && {1} < {2} ? ({3}){1} : {4})", type_text(to), x,
                     constant_text(real, encode(limit, real)), type_text(wide),
                     constant_text(wide, encode(-limit, wide)));
}

std::string floating_text(ScalarOp op, DType dtype, std::string_view a, std::string_view b) {
  using enum ScalarOp;
  switch (op) {
    case Neg: return fmt::format("-{}", a);
    case Add: return fmt::format("{} + {}", a, b);
    case Sub: return fmt::format("{} - {}", a, b);
    case Mul: return fmt::format("{} * {}", a, b);
    case Div: return fmt::format("{} / {}", a, b);
    case Max: return fmt::format("{1} > {0} || {1} != {1} ? {1} : {0}", a, b);
    case Min: return fmt::format("{1} < {0} || {1} != {1} ? {1} : {0}", a, b);
    default: break;
  }
  const std::string_view function = op == Abs     ? "fabs"
                                    : op == Round ? "rint"
                                    : op == Rem   ? "fmod"
                                                  : name_of(op);
  std::string call =
      fmt::format("MATH{}({})({}{}{})", 8 * item_size(dtype), function, a, b.empty() ? "" : ", ", b);
  if (op != Tanh) return call;
  // Some libraries stop one bit short of 1, and a gradient multiplies what is left by the large operand.
  return fmt::format("{0} > {1} ? 1 : {0} < -{1} ? -1 : {2}", a, dtype == DType::Float64 ? 20 : 10, call);
}

/// Arithmetic that may wrap is done unsigned.
std::string integer_text(ScalarOp op, DType dtype, std::string_view a, std::string_view b) {
  using enum ScalarOp;
  const std::string x = fmt::format("({}){}", unsigned_text(dtype), a),
                    y = fmt::format("({}){}", unsigned_text(dtype), b);
  const int64_t width = 8 * item_size(dtype);
  const bool is_signed = dtype != DType::UInt8;
  switch (op) {
    case Neg: return fmt::format("0 - {}", x);
    case Abs: return is_signed ? fmt::format("{0} < 0 ? 0 - {1} : {1}", a, x) : x;
    case Not: return dtype == DType::Bool ? fmt::format("{} ^ 1", a) : fmt::format("~{}", a);
    case Add: return fmt::format("{} + {}", x, y);
    case Sub: return fmt::format("{} - {}", x, y);
    case Mul: return fmt::format("{} * {}", x, y);
    case Div:
      return fmt::format("{1} == 0 ? 0 : (i64){1} == -1 ? 0 - {2} : ({3})({0} / {1})", a, b, x,
                         unsigned_text(dtype));
    case Rem: return fmt::format("{1} == 0 || (i64){1} == -1 ? 0 : {0} % {1}", a, b);
    case Pow: return fmt::format("rl_power({}, {})", a, b);
    case Max: return fmt::format("{0} < {1} ? {1} : {0}", a, b);
    case Min: return fmt::format("{1} < {0} ? {1} : {0}", a, b);
    case And: return fmt::format("{} & {}", a, b);
    case Or: return fmt::format("{} | {}", a, b);
    case Xor: return fmt::format("{} ^ {}", a, b);
    case ShiftLeft: return fmt::format("{1} < {2} ? {0} << {1} : 0", x, y, width);
    case ShiftRight: return fmt::format("{0} >> ({1} < {2} ? {1} : {3})", a, y, width, width == 64 ? 63 : 31);
    case MulHigh: return fmt::format("rl_mul_high({}, {})", x, y);
    default: fail_internal("an integer operation is known");
  }
}

std::string atomic_function(ScalarOp op, DType dtype) {
  const char* const native = op != ScalarOp::Add       ? nullptr
                             : dtype == DType::Float32 ? "ADD_FLOAT"
                             : dtype == DType::Int64   ? "ADD_INT64"
                                                       : nullptr;
  return fmt::format(
      kAtomicFunction, fmt::arg("name", atomic_name(op, dtype)), fmt::arg("type", type_text(dtype)),
      fmt::arg("native", native ? fmt::format("#ifdef {0}\n  {0}(at, x);\n#else\n", native) : ""),
      fmt::arg("native_end", native ? "#endif\n" : ""), fmt::arg("spare", item_size(dtype) < 4 ? 3 : 0),
      fmt::arg("bits", item_size(dtype) == 8 ? 64 : 32),
      fmt::arg("old", from_bits_text(dtype, "(seen >> shift)")),
      fmt::arg("next", compute_text(op, dtype, dtype, "old", "x")),
      fmt::arg("old_bits", to_bits_text(dtype, "old")), fmt::arg("next_bits", to_bits_text(dtype, "next")));
}

}  // namespace

std::string_view type_text(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return "u8";
    case DType::Int8: return "i8";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "i64";
    case DType::Float16:
    case DType::BFloat16: return "u16";
    case DType::Float32: return "float";
    case DType::Float64: break;
  }
  return "double";
}

std::string compute_text(ScalarOp op, DType result, DType operand, std::string_view a, std::string_view b,
                         std::string_view c) {
  using enum ScalarOp;
  if (op == Select) return fmt::format("({} ? {} : {})", a, b, c);
  if (op == Cast) return cast_text(result, operand, a);
  if (op == Bitcast) return from_bits_text(result, to_bits_text(operand, a));
  const std::string x = widened_text(operand, a), y = widened_text(operand, b);
  if (is_comparison(op))
    return fmt::format("(u8)({} {} {})", x,
                       op == Equal      ? "=="
                       : op == NotEqual ? "!="
                       : op == Less     ? "<"
                                        : "<=",
                       y);
  if (!is_floating(operand))
    return fmt::format("({})({})", type_text(result), integer_text(op, operand, x, y));
  return cast_text(result, compute_type(operand), "(" + floating_text(op, compute_type(operand), x, y) + ")");
}

std::string to_bits_text(DType dtype, std::string_view value) {
  if (dtype == DType::Float32 || dtype == DType::Float64)
    return fmt::format("(u64)rl_{}_bits({})", type_text(dtype), value);
  return fmt::format("(u64)(u{}){}", 8 * item_size(dtype), value);
}

std::string from_bits_text(DType dtype, std::string_view bits) {
  if (dtype == DType::Float32 || dtype == DType::Float64)
    return fmt::format("rl_{}(({}){})", type_text(dtype), unsigned_text(dtype), bits);
  return fmt::format("({}){}", type_text(dtype), bits);
}

std::string constant_text(DType dtype, Bits bits) {
  return from_bits_text(dtype, fmt::format("{:#x}ul", bits));
}

std::string atomic_name(ScalarOp op, DType dtype) { return fmt::format("rl_{}_{}", name_of(op), dtype); }

std::string scalar_functions() {
  std::string text(kScalarFunctions);
  for (int code = 0; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    text += atomic_function(dtype == DType::Bool ? ScalarOp::Or : ScalarOp::Add, dtype);
  }
  return text + atomic_function(ScalarOp::Max, DType::Int32) + atomic_function(ScalarOp::Max, DType::Int64);
}

}  // namespace rushlight::gpu
