// SymInt, SymFloat and SymBool, as the extension sees them: a formula and the scope that it belongs to.
#pragma once

#include "python/bridge.h"

namespace rushlight::python {

enum class NumberKind : uint8_t { Bool, Int, Float };

inline NumberKind kind_of_elements(DType dtype) {
  return dtype == DType::Bool ? NumberKind::Bool : is_floating(dtype) ? NumberKind::Float : NumberKind::Int;
}

struct Number {
  NumberKind kind;
  Size formula;  // Of a float, its bits.
};

/// The package's classes, in the order of the kinds. They are null until it first needs them.
inline PyTypeObject* symbol_classes[3] = {};

inline bool is_symbol(PyObject* object) {
  return std::find(std::begin(symbol_classes), std::end(symbol_classes), Py_TYPE(object)) !=
         std::end(symbol_classes);
}

/// For a symbol or any plain number.
Number number_in(PyObject* object);
/// A plain number if the formula is a constant.
Object wrap_number(Number number);
inline Object wrap_size(Size size) {
  return size.is_constant() ? wrap_int(size.hint()) : wrap_number({NumberKind::Int, size});
}

/// Anything that stands for an int. Under `jit`, a tensor's value becomes a symbol.
Size to_size(PyObject* object);
SizeList to_sizes(PyObject* sequence);
/// As `to_number`, but a symbol keeps its formula.
bool to_operand(PyObject* object, Argument& argument);

/// The formulas that Python sees as a tensor's geometry: null, unless under `jit`. Sizes that a compiled call
/// does not know yet are waited for.
const SymbolicGeometry* shown_formulas(const TensorImpl& tensor);
/// Under `jit`, the element at `position` of a tensor's storage.
Object read_symbol(const Tensor& tensor, Size position);

void add_symbols(PyObject* module);

}  // namespace rushlight::python
