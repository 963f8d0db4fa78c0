// Functions, methods and arithmetic slots, all made from the operators' schemas.
#include <deque>
#include <unordered_map>

#include "python/overrides.h"
#include "python/symbols.h"

namespace rushlight::python {
namespace {

// A method is told nothing but `self`, so each needs a C function of its own.
constexpr size_t kMostMethods = 768;

struct Callable {
  const Operator* op;
  bool in_place;
  std::string name, doc;
  PyMethodDef definition{};
};

std::deque<Callable>& callables() {
  static auto& all = *new std::deque<Callable>;  // Never destroyed: Python points into it.
  return all;
}

const Callable* method_callables[kMostMethods];

Object wrap_results(const Operator& op, const Overload& overload, Tensors results) {
  if ((overload.traits & kReturnsList) != 0) return wrap_all(results);
  if (results.size() == 1) return wrap(std::move(results[0]));
  static std::unordered_map<const Overload*, PyObject*> makers;
  if (!makers.contains(&overload)) {
    const Object name = wrap_text(op.name), fields = tuple_of(overload.schema.results, wrap_text);
    makers.emplace(&overload, Object::check(PyObject_CallFunctionObjArgs(types.named_results, name.get(),
                                                                         fields.get(), nullptr))
                                  .release());
  }
  return Object::check(PyObject_CallFunctionObjArgs(makers[&overload], wrap_all(results).get(), nullptr));
}

void convert_argument(const Operator& op, PyObject* object, Argument& argument) {
  if (to_argument(object, argument)) return;
  for (const auto& [type, dtype] :
       {std::pair(&PyFloat_Type, DType::Float64), std::pair(&PyLong_Type, DType::Int64),
        std::pair(&PyBool_Type, DType::Bool)}) {
    if (object != reinterpret_cast<PyObject*>(type)) continue;
    argument = dtype;
    return;
  }
  const std::string type = type_name_of(object);
  const char* mend = type == "ndarray"                   ? "; convert it with from_numpy()"
                     : PyIter_Check(object) != 0         ? "; put its items in a list"
                     : type == "list" || type == "tuple" ? "; a list must hold only tensors or only ints"
                                                         : "";
  fail(ErrorKind::Type, "{}: expected a Tensor, number, dtype or str, but was given this {}{}", op.name, type,
       mend);
}

PyObject* invoke(PyObject* self, PyObject* const* objects, Py_ssize_t count, PyObject* names,
                 const Callable& callable) noexcept {
  const PythonCall call{callable.name, self, objects, count, names};
  if (call.is_overridden()) return call_override(call);
  PyObject* const result = guarded([&] {
    const Operator& op = *callable.op;
    const size_t first = self ? 1 : 0;
    SmallVector<Argument, 8> positional;
    positional.grow_to(first + count);
    if (self) to_argument(self, positional[0]);
    for (Py_ssize_t index = 0; index < count; ++index)
      convert_argument(op, objects[index], positional[first + index]);
    if (self && count > 0 && (op.traits & kConditionFirst) != 0) std::swap(positional[0], positional[1]);
    SmallVector<Keyword, 4> keywords;
    keywords.grow_to(names ? PyTuple_Size(names) : 0);
    for (size_t index = 0; index < keywords.size(); ++index) {
      keywords[index].name = to_text(PyTuple_GetItem(names, static_cast<Py_ssize_t>(index)));
      convert_argument(op, objects[count + index], keywords[index].value);
    }
    const Overload* overload = nullptr;
    Tensors results = dispatch(op, callable.in_place, positional, keywords, &overload);
    return wrap_results(op, *overload, std::move(results));
  });
  return result ? result : call_foreign_override(call);
}

PyObject* call_function(PyObject* capsule, PyObject* const* objects, Py_ssize_t count, PyObject* names) {
  return invoke(nullptr, objects, count, names,
                *static_cast<const Callable*>(PyCapsule_GetPointer(capsule, nullptr)));
}

using FastFunction = decltype(&call_function);

[[gnu::noinline]] PyObject* call_method_number(PyObject* self, PyObject* const* objects, Py_ssize_t count,
                                               PyObject* names, size_t number) {
  return invoke(self, objects, count, names, *method_callables[number]);
}

template <size_t kNumber>
PyObject* call_method(PyObject* self, PyObject* const* objects, Py_ssize_t count, PyObject* names) {
  return call_method_number(self, objects, count, names, kNumber);
}

constexpr auto kMethodFunctions = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
  return std::array<FastFunction, kMostMethods>{call_method<kNumbers>...};
}
(std::make_index_sequence<kMostMethods>());

/// The first overload's signature, in the form that `inspect` reads, and then every overload's description.
std::string docstring_of(const Operator& op, const std::string& name, bool is_method) {
  const Schema& schema = op.overloads[0].schema;
  std::string signature = is_method ? "$self" : "";
  for (size_t index = 0; index < schema.parameters.size(); ++index) {
    const Parameter& parameter = schema.parameters[index];
    if (is_method && index == ((op.traits & kConditionFirst) != 0 ? 1 : 0)) continue;
    if (!signature.empty()) signature += ", ";
    if (index == schema.positional_count && (index == 0 || !schema.parameters[index - 1].variadic))
      signature += "*, ";
    signature += parameter.variadic ? "*" : "";
    signature += parameter.name;
    if (!parameter.variadic && !parameter.default_text.empty())
      signature += fmt::format("={}", parameter.default_text);
  }
  std::string doc = fmt::format("{}({})\n--\n", name, signature);
  for (const Overload& overload : op.overloads)
    doc += fmt::format("\n{}({})\n    {}\n", op.name, overload.schema.text, overload.doc);
  return doc;
}

Callable& add_callable(const Operator& op, bool in_place, bool is_method, FastFunction function) {
  Callable& callable =
      callables().emplace_back(Callable{&op, in_place, std::string(op.name) + (in_place ? "_" : "")});
  callable.doc = docstring_of(op, callable.name, is_method);
  callable.definition = {callable.name.c_str(), reinterpret_cast<PyCFunction>(slot(function)),
                         METH_FASTCALL | METH_KEYWORDS, callable.doc.c_str()};
  return callable;
}

/// Gives NotImplemented unless both operands are tensors or numbers.
Object apply_binary(const Operator& op, bool in_place, PyObject* left, PyObject* right) {
  Argument operands[2];
  for (const auto& [object, operand] : {std::pair(left, &operands[0]), std::pair(right, &operands[1])}) {
    if (Py_TYPE(object) == types.tensor || (!PyFloat_CheckExact(object) && is_tensor(object))) {
      operand->kind = Argument::Kind::Tensor;
      operand->tensor = unwrap(object);
    } else if (!to_operand(object, *operand)) {
      if (!is_complex_number(object)) return Object::borrow(Py_NotImplemented);
      return Object::check(call_slot_override(op.name, in_place, left, right));
    }
  }
  return wrap(std::move(dispatch(op, in_place, operands, {})[0]));
}

template <size_t kLength>
struct Name {
  constexpr Name(const char (&literal)[kLength]) { std::copy_n(literal, kLength, text); }
  char text[kLength]{};
};

template <Name kName>
const Operator& named() {
  static const Operator& op = all_operators().at(kName.text);
  return op;
}

template <Name kName>
PyObject* unary_slot(PyObject* self) {
  if (is_overridden(self)) return call_slot_override(kName.text, false, self, nullptr);
  return guarded([&] {
    const Argument operand = unwrap(self);
    return wrap(std::move(dispatch(named<kName>(), false, {&operand, 1}, {})[0]));
  });
}

template <Name kName, bool kInPlaceForm = false>
PyObject* binary_slot(PyObject* left, PyObject* right) {
  if (is_overridden(left) || is_overridden(right))
    return call_slot_override(kName.text, kInPlaceForm, left, right);
  return guarded([&] { return apply_binary(named<kName>(), kInPlaceForm, left, right); });
}

template <bool kInPlaceForm>
PyObject* power_slot(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? binary_slot<"pow", kInPlaceForm>(base, exponent)
                            : Object::borrow(Py_NotImplemented).release();
}

PyObject* positive_slot(PyObject* self) { return Object::borrow(self).release(); }

PyObject* compare_slot(PyObject* left, PyObject* right, int comparison) {
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  constexpr binaryfunc kSlots[] = {binary_slot<"lt">, binary_slot<"le">, binary_slot<"eq">,
                                   binary_slot<"ne">, binary_slot<"gt">, binary_slot<"ge">};
  return kSlots[comparison](left, right);
}

template <Name kName>
void add_binary_slots(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.push_back({plain, slot(binary_slot<kName>)});
  slots.push_back({in_place, slot(binary_slot<kName, true>)});
}

}  // namespace

std::vector<PyMethodDef> operator_methods() {
  std::vector<PyMethodDef> definitions;
  for (const auto& [name, op] : all_operators()) {
    for (const bool in_place : {false, true}) {
      if ((op.traits & (in_place ? kInPlace : kMethod)) == 0) continue;
      const size_t number = definitions.size();
      ensure(number < kMostMethods, "there is a C function for every method");
      method_callables[number] = &add_callable(op, in_place, true, kMethodFunctions[number]);
      definitions.push_back(method_callables[number]->definition);
    }
  }
  return definitions;
}

std::vector<PyType_Slot> arithmetic_slots() {
  std::vector<PyType_Slot> slots = {
      {Py_nb_negative, slot(unary_slot<"neg">)}, {Py_nb_positive, slot(positive_slot)},
      {Py_nb_absolute, slot(unary_slot<"abs">)}, {Py_nb_invert, slot(unary_slot<"bitwise_not">)},
      {Py_nb_power, slot(power_slot<false>)},    {Py_nb_inplace_power, slot(power_slot<true>)},
      {Py_tp_richcompare, slot(compare_slot)},   {Py_nb_matrix_multiply, slot(binary_slot<"matmul">)}};
  add_binary_slots<"add">(slots, Py_nb_add, Py_nb_inplace_add);
  add_binary_slots<"sub">(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_binary_slots<"mul">(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_binary_slots<"div">(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_binary_slots<"floor_divide">(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_binary_slots<"remainder">(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_binary_slots<"bitwise_and">(slots, Py_nb_and, Py_nb_inplace_and);
  add_binary_slots<"bitwise_or">(slots, Py_nb_or, Py_nb_inplace_or);
  add_binary_slots<"bitwise_xor">(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_binary_slots<"bitwise_left_shift">(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_binary_slots<"bitwise_right_shift">(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  return slots;
}

void add_operators(PyObject* module) {
  const Object functions = Object::check(PyDict_New()), package = wrap_text("rushlight");
  std::vector<std::string_view> public_names;
  for (const auto& [name, op] : all_operators()) {
    Callable& callable = add_callable(op, false, false, call_function);
    const Object capsule = Object::check(PyCapsule_New(&callable, nullptr, nullptr));
    const Object function =
        Object::check(PyCFunction_NewEx(&callable.definition, capsule.get(), package.get()));
    checked(PyDict_SetItemString(functions.get(), callable.name.c_str(), function.get()));
    if ((op.traits & kFunction) != 0 && !name.starts_with('_')) public_names.push_back(name);
  }
  add_object(module, "operators", functions);
  add_object(module, "function_names", tuple_of(public_names, wrap_text));
}

}  // namespace rushlight::python
