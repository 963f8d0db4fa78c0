#include "backends/xla/writer.h"

namespace rushlight::xla {
namespace {

std::string type_text(const Ssa& value) { return xla::type_text(value.dtype, value.shape); }
std::string name_text(const Ssa& value) { return "%" + std::to_string(value.id); }
std::string declaration_text(const Ssa& value) { return name_text(value) + ": " + type_text(value); }

std::string joined(const Ssas& values, std::string (*text_of)(const Ssa&)) {
  std::string text;
  for (const Ssa& value : values) text += (text.empty() ? "" : ", ") + text_of(value);
  return text;
}

std::string numbers_text(IntSpan values) {
  std::string text;
  for (const int64_t value : values) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return text;
}

std::string call_text(std::string_view name, const Ssas& operands) {
  return fmt::format("\"{}{}\"({})", name.find('.') == name.npos ? "stablehlo." : "", name,
                     joined(operands, name_text));
}

std::string signature_text(const std::string& attributes, const Ssas& operands, const Ssas& results) {
  const std::string types = joined(results, type_text);
  return (attributes.empty() ? "" : " {" + attributes + "}") + " : (" + joined(operands, type_text) +
         ") -> " + (results.size() == 1 ? types : "(" + types + ")");
}

std::string element_text(Bits bits, DType dtype) {
  if (dtype == DType::Bool) return from_bits<bool>(bits) ? "true" : "false";
  if (!is_floating(dtype)) return std::to_string(decode<int64_t>(bits, dtype));
  return fmt::format("0x{:0{}X}", bits, 2 * item_size(dtype));
}

}  // namespace

bool is_static(ShapeSpan shape) {
  return std::ranges::all_of(shape, [](Size size) { return size.is_constant(); });
}

bool is_empty(ShapeSpan shape) {
  return std::ranges::any_of(shape, [](Size size) { return size.is_constant(0); });
}

void fix_all(ShapeSpan sizes) {
  for (const Size size : sizes) specialize(size);
}

Shape replaced(Shape shape, int64_t dim, Size size) {
  shape[dim] = size;
  return shape;
}

Shape permuted(ShapeSpan shape, const Dims& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(shape[dim]);
  return sizes;
}

std::string reuse_for(size_t result) { return fmt::format("tf.aliasing_output = {} : i32", result); }

std::string type_text(DType dtype, ShapeSpan shape) {
  constexpr const char* kNames[kDTypeCount] = {"i1",  "ui8", "i8",   "i16", "i32",
                                               "i64", "f16", "bf16", "f32", "f64"};
  std::string text = "tensor<";
  for (const Size size : shape) text += size.is_constant() ? std::to_string(size.hint()) + "x" : "?x";
  return text + kNames[static_cast<int>(dtype)] + ">";
}

std::string array_text(IntSpan values) {
  return values.empty() ? "array<i64>" : "array<i64: " + numbers_text(values) + ">";
}

std::string list_text(IntSpan values) { return "[" + numbers_text(values) + "]"; }

void Writer::add_parameter(const Ssa& parameter, std::string_view attributes) {
  parameters_ += (parameters_.empty() ? "\n    " : ",\n    ") + declaration_text(parameter);
  if (!attributes.empty()) parameters_ += " {" + std::string(attributes) + "}";
}

Ssa Writer::parameter(DType dtype, const Shape& shape, std::string_view attributes) {
  Ssa value = new_value(dtype, shape);
  add_parameter(value, attributes);
  return value;
}

std::string Writer::finish(const Ssas& results) const {
  return "module @rushlight {\nfunc.func public @main(" + parameters_ + ") -> (" +
         joined(results, type_text) + ") {\n" + text_ + "  " + call_text("func.return", results) +
         signature_text({}, results, {}) + "\n}\n}\n";
}

Ssa Writer::op(std::string_view name, const Ssas& operands, DType dtype, const Shape& shape,
               const std::string& attributes) {
  Ssa result{next_id_, dtype, shape};
  std::string text = call_text(name, operands) + signature_text(attributes, operands, {result});
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->known.find(text); found != scope->known.end())
      return {found->second, dtype, shape};
    if (!scope->sees_outside) break;
  }
  text_.append(2 * scopes_.size(), ' ') += name_text(result) + " = " + text + "\n";
  scopes_.back().known.emplace(std::move(text), next_id_++);
  return result;
}

void Writer::write_region(const Region& region) {
  Ssas arguments = region.arguments;
  for (Ssa& argument : arguments) argument.id = next_id_++;
  text_ += "{ ^body(" + joined(arguments, declaration_text) + "):\n";
  scopes_.push_back({{}, region.sees_outside});
  const Ssas results = region.body(arguments);
  text_.append(2 * scopes_.size(), ' ') +=
      call_text("return", results) + signature_text({}, results, {}) + " }";
  scopes_.pop_back();
}

Ssas Writer::op_with_regions(std::string_view name, const Ssas& operands, Ssas results,
                             const std::string& attributes, const std::vector<Region>& regions) {
  for (Ssa& result : results) result.id = next_id_++;
  text_.append(2 * scopes_.size(), ' ');
  if (!results.empty()) text_ += joined(results, name_text) + " = ";
  text_ += call_text(name, operands);
  for (const Region& region : regions) {
    text_ += &region == regions.data() ? " (" : ", ";
    write_region(region);
  }
  text_ += (regions.empty() ? "" : ")") + signature_text(attributes, operands, results) + "\n";
  return results;
}

Ssa Writer::constant(Bits bits, DType dtype) {
  return op("constant", {}, dtype, {},
            "value = dense<" + element_text(bits, dtype) + "> : " + xla::type_text(dtype, {}));
}

Ssa Writer::integer(Size size) {
  size = resolve(size);
  return size.is_constant() ? constant(to_bits(size.hint()), DType::Int64) : size_value(size);
}

Ssa Writer::integers(ShapeSpan sizes) {
  const Shape shape{std::ssize(sizes)};
  if (is_static(sizes)) {
    return op("constant", {}, DType::Int64, shape,
              "value = dense<" + (sizes.empty() ? "" : list_text(hints_of(sizes))) +
                  "> : " + xla::type_text(DType::Int64, shape));
  }
  Ssas parts;
  for (const Size size : sizes) parts.push_back(reshape(integer(size), {1}));
  return concatenate(parts, 0, shape);
}

Ssa Writer::iota(const Shape& shape, int64_t dim) {
  const std::string attribute = "iota_dimension = " + std::to_string(dim) + " : i64";
  if (is_static(shape)) return op("iota", {}, DType::Int64, shape, attribute);
  return op("dynamic_iota", {integers(shape)}, DType::Int64, shape, attribute);
}

Ssa Writer::compare(std::string_view direction, const Ssa& a, const Ssa& b) {
  return op("compare", {a, b}, DType::Bool, a.shape,
            "comparison_direction = #stablehlo<comparison_direction " + std::string(direction) + ">");
}

Ssa Writer::convert(const Ssa& x, DType dtype) {
  return x.dtype == dtype ? x : op("convert", {x}, dtype, x.shape);
}

Ssa Writer::retyped(const Ssa& x, const Shape& shape) {
  if (type_text(x) == xla::type_text(x.dtype, shape)) return {x.id, x.dtype, shape};
  return op("convert", {x}, x.dtype, shape);
}

Ssa Writer::broadcast(const Ssa& x, const Shape& shape, const Dims& dims) {
  if (identical(x.shape, shape) && std::ranges::is_sorted(dims)) return x;
  const std::string attribute = "broadcast_dimensions = " + array_text(dims);
  if (is_static(shape) && is_static(x.shape)) return op("broadcast_in_dim", {x}, x.dtype, shape, attribute);
  return op("dynamic_broadcast_in_dim", {x, integers(shape)}, x.dtype, shape, attribute);
}

Ssa Writer::reshape(const Ssa& x, const Shape& shape) {
  if (identical(x.shape, shape)) return x;
  if (is_static(shape)) return op("reshape", {x}, x.dtype, shape);
  return op("dynamic_reshape", {x, integers(shape)}, x.dtype, shape);
}

Ssa Writer::transpose(const Ssa& x, const Dims& order) {
  if (std::ranges::is_sorted(order)) return x;
  return op("transpose", {x}, x.dtype, permuted(x.shape, order), "permutation = " + array_text(order));
}

Ssa Writer::reverse(const Ssa& x, const Dims& dims) {
  return op("reverse", {x}, x.dtype, x.shape, "dimensions = " + array_text(dims));
}

Ssa Writer::concatenate(const Ssas& parts, int64_t dim, const Shape& shape) {
  if (parts.size() == 1) return parts[0];
  return op("concatenate", parts, parts[0].dtype, shape, "dimension = " + std::to_string(dim) + " : i64");
}

Ssa Writer::slice(const Ssa& x, const Shape& starts, const Shape& shape) {
  if (identical(x.shape, shape)) return x;
  if (!is_static(starts) || !is_static(shape)) {
    Ssas values;
    for (const Size start : starts) values.push_back(integer(start));
    return slice_from(x, values, shape);
  }
  Ints limits;
  for (int64_t dim = 0; dim < x.rank(); ++dim) limits.push_back(starts[dim].hint() + shape[dim].hint());
  return op("slice", {x}, x.dtype, shape,
            "start_indices = " + array_text(hints_of(starts)) + ", limit_indices = " + array_text(limits) +
                ", strides = " + array_text(Ints(x.rank(), 1)));
}

Ssa Writer::slice_from(const Ssa& x, const Ssas& starts, const Shape& shape) {
  if (is_static(shape)) {
    Ssas operands{x};
    operands.insert(operands.end(), starts.begin(), starts.end());
    return op("dynamic_slice", operands, x.dtype, shape, "slice_sizes = " + array_text(hints_of(shape)));
  }
  Ssas parts;
  for (const Ssa& start : starts) parts.push_back(reshape(start, {1}));
  // Shape refinement knows this form of the limits, though the starts may never be constants.
  const Ssa first = concatenate(parts, 0, {x.rank()}), limits = apply("add", {first, integers(shape)});
  return op("real_dynamic_slice", {x, first, limits, integers(Shape(x.rank(), 1))}, x.dtype, shape);
}

Ssa Writer::thin(const Ssa& x, int64_t dim, Size count, int64_t step) {
  if (step == 1) return x;
  const Shape shape = replaced(x.shape, dim, count), zeros(x.rank(), 0);
  const Shape steps = replaced(Shape(x.rank(), 1), dim, step);
  if (!is_static(x.shape))
    return op("real_dynamic_slice", {x, integers(zeros), integers(x.shape), integers(steps)}, x.dtype, shape);
  return op("slice", {x}, x.dtype, shape,
            "start_indices = " + array_text(hints_of(zeros)) + ", limit_indices = " +
                array_text(hints_of(x.shape)) + ", strides = " + array_text(hints_of(steps)));
}

Ssa Writer::spread(const Ssa& x, int64_t dim, int64_t step, const Ssa& fill) {
  const Shape zeros(x.rank(), 0);
  return op("pad", {x, fill}, x.dtype, replaced(x.shape, dim, resolve(max((x.shape[dim] - 1) * step + 1, 0))),
            fmt::format("edge_padding_low = {0}, edge_padding_high = {0}, interior_padding = {1}",
                        array_text(hints_of(zeros)), array_text(hints_of(replaced(zeros, dim, step - 1)))));
}

Ssa Writer::update(const Ssa& x, const Ssa& part, const Shape& starts) {
  if (identical(x.shape, part.shape)) return part;
  Ssas values;
  for (const Size start : starts) values.push_back(integer(start));
  return update_from(x, part, values);
}

Ssa Writer::update_from(const Ssa& x, const Ssa& part, const Ssas& starts) {
  Ssas operands{x, part};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return op("dynamic_update_slice", operands, x.dtype, x.shape);
}

Ssas Writer::loop(const Ssas& state, const Body& test, const Body& body) {
  const auto typed_body = [&](const Ssas& before) {
    Ssas after = body(before);
    for (size_t index = 0; index < after.size(); ++index)
      after[index] = retyped(after[index], before[index].shape);
    return after;
  };
  return op_with_regions("while", state, state, {}, {{state, test, true}, {state, typed_body, true}});
}

}  // namespace rushlight::xla
