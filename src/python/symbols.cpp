#include "python/symbols.h"

#include "jit/trace.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

struct SymbolObject {
  PyObject_HEAD std::shared_ptr<SymbolScope> scope;
  Number number;
  uint64_t period;  // In which it was counted as coming from data, or 0.
};

// A trace starts a period, and at its end asks whether the program has kept a number that came from data.
uint64_t counting_period = 1;
int64_t data_symbol_count = 0;

SymbolObject& symbol_of(PyObject* self) { return *reinterpret_cast<SymbolObject*>(self); }

PyObject* refuse_symbol(PyTypeObject*, PyObject*, PyObject*) {
  PyErr_SetString(PyExc_TypeError, "symbolic numbers are made only by jit");
  return nullptr;
}

void destroy_symbol(PyObject* self) {
  if (symbol_of(self).period == counting_period) --data_symbol_count;
  std::destroy_at(&symbol_of(self).scope);
  free_instance(self);
}

bool is_users_code() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* name = globals ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return !name || !PyUnicode_Check(name) || !to_text(name).starts_with("rushlight.");
}

Object register_symbols(PyObject*, PyObject* classes) {
  std::vector<Object> listed = items_of(classes);
  for (size_t kind = 0; kind < std::size(symbol_classes); ++kind)
    symbol_classes[kind] = with_our_layout(reinterpret_cast<PyTypeObject*>(listed.at(kind).release()));
  return none();
}

Size integer_formula(std::string_view name, Size a, Size b) {
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "floordiv") return floor_div(a, b);
  if (name == "mod") return floor_mod(a, b);
  ensure(name == "min" || name == "max", "the package names an operation on integers");
  return name == "min" ? min(a, b) : max(a, b);
}

/// Gives None where the result would overflow.
Object on_integers(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  PyObject *a = nullptr, *b = nullptr;
  parse(arguments, "sOO", &name, &a, &b);
  try {
    return wrap_size(integer_formula(name, number_in(a).formula, number_in(b).formula));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return none();
  }
}

/// Gives None where Python would raise an error.
Object on_reals(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  PyObject *a = nullptr, *b = nullptr;
  parse(arguments, "sO|O", &name, &a, &b);
  const std::optional<RealOp> op = find_real_op(name);
  if (!op) fail_internal("the package names an operation on floats");
  const std::optional<Size> result = apply(*op, number_in(a).formula, b ? number_in(b).formula : 0);
  return result ? wrap_number({gives_real(*op) ? NumberKind::Float : NumberKind::Int, *result}) : none();
}

Object retyped(PyObject*, PyObject* arguments) {
  PyObject* number = nullptr;
  int is_bool = 0;
  parse(arguments, "Op", &number, &is_bool);
  return wrap_number({is_bool != 0 ? NumberKind::Bool : NumberKind::Int, number_in(number).formula});
}

Condition condition_in(PyObject* difference, int relation) {
  return {number_in(difference).formula, static_cast<Condition::Relation>(relation)};
}

enum Question : uint8_t { kProves, kDecides, kText };

Object ask(PyObject*, PyObject* arguments) {
  PyObject* difference = nullptr;
  int question = 0, relation = 0;
  parse(arguments, "iOi", &question, &difference, &relation);
  const Condition condition = condition_in(difference, relation);
  if (question == kText) return wrap_text(formula_of(condition));
  return wrap_bool(question == kProves ? proves(condition) : static_cast<bool>(condition));
}

Object require_condition(PyObject*, PyObject* arguments) {
  PyObject* difference = nullptr;
  const char* message = nullptr;
  int relation = 0, kind = 0;
  parse(arguments, "Oiis", &difference, &relation, &kind, &message);
  constexpr ErrorKind kKinds[] = {ErrorKind::Runtime, ErrorKind::Index, ErrorKind::Value, ErrorKind::Type,
                                  ErrorKind::NotImplemented};
  const Error error(kKinds[kind], message);
  const Condition condition = condition_in(difference, relation);
  if (jit::Trace* trace = jit::open_trace()) {
    trace->require(condition, error);
  } else if (!condition) {
    throw Error(error);
  }
  return none();
}

Object forget_data_symbols(PyObject*, PyObject*) {
  ++counting_period;
  data_symbol_count = 0;
  return none();
}

Object has_data_symbols(PyObject*, PyObject*) { return wrap_bool(data_symbol_count > 0); }

Object hint_of_symbol(PyObject* self, PyObject*) {
  const auto [kind, formula] = number_in(self);
  return wrap_number({kind, formula.hint()});
}

Object fix_symbol(PyObject* self, PyObject*) {
  const auto [kind, formula] = number_in(self);
  return wrap_number({kind, kind == NumberKind::Float ? std::bit_cast<int64_t>(specialize_real(formula))
                                                      : specialize(formula)});
}

Object symbol_is_unbacked(PyObject* self, PyObject*) {
  return wrap_bool(is_unbacked(number_in(self).formula));
}

Object symbol_text(PyObject* self, PyObject*) {
  const Size formula = number_in(self).formula;
  return formula.is_constant() ? none() : wrap_text(formula_of(formula));
}

PyMethodDef symbol_methods[] = {{"_hint", entry<hint_of_symbol>, METH_NOARGS},
                                {"_fix", entry<fix_symbol>, METH_NOARGS},
                                {"_is_unbacked", entry<symbol_is_unbacked>, METH_NOARGS},
                                {"_formula", entry<symbol_text>, METH_NOARGS},
                                {}};

PyMethodDef symbol_functions[] = {{"register_symbols", entry<register_symbols>, METH_O},
                                  {"on_integers", entry<on_integers>, METH_VARARGS},
                                  {"on_reals", entry<on_reals>, METH_VARARGS},
                                  {"retyped", entry<retyped>, METH_VARARGS},
                                  {"ask", entry<ask>, METH_VARARGS},
                                  {"require", entry<require_condition>, METH_VARARGS},
                                  {"forget_data_symbols", entry<forget_data_symbols>, METH_NOARGS},
                                  {"has_data_symbols", entry<has_data_symbols>, METH_NOARGS},
                                  {}};

}  // namespace

Number number_in(PyObject* object) {
  if (is_symbol(object)) return {symbol_of(object).number.kind, current(symbol_of(object).number.formula)};
  Argument number;
  if (!to_number(object, number)) fail(ErrorKind::Type, "expected a number, not {}", type_name_of(object));
  if (number.kind == Argument::Kind::Float) return {NumberKind::Float, std::bit_cast<int64_t>(number.real)};
  return {number.kind == Argument::Kind::Bool ? NumberKind::Bool : NumberKind::Int, number.integer};
}

Object wrap_number(Number number) {
  if (number.formula.is_constant()) {
    const int64_t bits = number.formula.hint();
    if (number.kind == NumberKind::Float)
      return Object::check(PyFloat_FromDouble(std::bit_cast<double>(bits)));
    return number.kind == NumberKind::Bool ? wrap_bool(bits != 0) : wrap_int(bits);
  }
  Object object = Object::check(PyType_GenericAlloc(symbol_classes[static_cast<int>(number.kind)], 0));
  std::construct_at(&symbol_of(object.get()).scope, scope_of(number.formula).shared_from_this());
  symbol_of(object.get()).number = number;
  if (is_unbacked(number.formula)) {
    symbol_of(object.get()).period = counting_period;
    ++data_symbol_count;
  }
  return object;
}

Size to_size(PyObject* object) {
  if (PyLong_CheckExact(object)) return to_int(object);
  if (is_symbol(object) && symbol_of(object).number.kind != NumberKind::Float)
    return number_in(object).formula;
  if (tracer() && is_tensor(object) && is_integer(unwrap(object)->dtype) && unwrap(object)->numel == 1) {
    fix_sizes(impl_of(unwrap(object)));
    return tracer()->read(unwrap(object), geometry_of(impl_of(unwrap(object))).offset, {});
  }
  return to_int(object);
}

SizeList to_sizes(PyObject* sequence) {
  SizeList sizes;
  for (const Object& item : items_of(sequence)) sizes.push_back(to_size(item.get()));
  return sizes;
}

bool to_operand(PyObject* object, Argument& argument) {
  if (!is_symbol(object)) return to_number(object, argument);
  const auto [kind, formula] = number_in(object);
  argument = argument_of(formula);
  if (kind == NumberKind::Bool) argument.kind = Argument::Kind::Bool;
  if (kind == NumberKind::Float) {
    argument.kind = Argument::Kind::Float;
    argument.real = std::bit_cast<double>(std::exchange(argument.integer, 0));
  }
  return true;
}

const SymbolicGeometry* shown_formulas(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  if (!formulas || tracer()) return formulas;
  wait_for_sizes(is_users_code() ? "reading a size that depends on data" : nullptr);
  return nullptr;
}

Object read_symbol(const Tensor& tensor, Size position) {
  return wrap_number({kind_of_elements(tensor->dtype), tracer()->read(tensor, position, {})});
}

void add_symbols(PyObject* module) {
  add_type(module, "rushlight._C.Symbol", sizeof(SymbolObject), Py_TPFLAGS_BASETYPE,
           {{Py_tp_new, slot(refuse_symbol)},
            {Py_tp_dealloc, slot(destroy_symbol)},
            {Py_tp_methods, symbol_methods}});
  checked(PyModule_AddFunctions(module, symbol_functions));
}

}  // namespace rushlight::python
