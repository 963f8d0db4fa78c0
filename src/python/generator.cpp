#include "api/rejection.h"
#include "python/bridge.h"
#include "rushlight/random.h"

namespace rushlight::python {
namespace {

struct GeneratorObject {
  PyObject_HEAD Generator generator;
};
static_assert(std::is_trivially_destructible_v<Generator>);

Generator& generator_of(PyObject* self) { return reinterpret_cast<GeneratorObject*>(self)->generator; }

PyObject* construct_generator(PyTypeObject* type, PyObject*, PyObject*) {
  PyObject* self = PyType_GenericAlloc(with_our_layout(type), 0);
  if (self) std::construct_at(&generator_of(self));
  return self;
}

Object manual_seed(PyObject* self, PyObject* given) {
  const Object seed = Object::check(PyNumber_Index(given));
  int overflow = 0;
  auto bits = static_cast<uint64_t>(checked(PyLong_AsLongLongAndOverflow(seed.get(), &overflow)));
  if (overflow > 0) bits = PyLong_AsUnsignedLongLong(seed.get());
  if (overflow < 0 || PyErr_Occurred())
    fail(ErrorKind::Value, "manual_seed: the seed must lie from -2**63 to 2**64 - 1");
  generator_of(self).manual_seed(bits);
  return Object::borrow(self);
}

Object initial_seed(PyObject* self, PyObject*) {
  return Object::check(PyLong_FromUnsignedLongLong(generator_of(self).initial_seed()));
}

Object get_state(PyObject* self, PyObject*) {
  const std::string state = generator_of(self).state();
  return Object::check(PyBytes_FromStringAndSize(state.data(), std::ssize(state)));
}

Object set_state(PyObject* self, PyObject* state) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  checked(PyBytes_AsStringAndSize(state, &bytes, &size));
  generator_of(self).set_state({bytes, static_cast<size_t>(size)});
  return none();
}

Object uniform(PyObject* self, PyObject* arguments) {
  PyObject *sizes = nullptr, *dtype = nullptr;
  double low = 0, high = 0;
  parse(arguments, "OOdd", &sizes, &dtype, &low, &high);
  return wrap(generator_of(self).uniform(to_ints(sizes), low, high, to_dtype(dtype)));
}

Object normal(PyObject* self, PyObject* arguments) {
  PyObject *sizes = nullptr, *dtype = nullptr;
  double mean = 0, deviation = 0;
  int contiguous = 0;
  parse(arguments, "OOddp", &sizes, &dtype, &mean, &deviation, &contiguous);
  return wrap(generator_of(self).normal(to_ints(sizes), mean, deviation, to_dtype(dtype), contiguous != 0));
}

Object integers(PyObject* self, PyObject* arguments) {
  PyObject *sizes = nullptr, *dtype = nullptr, *low = nullptr, *high = nullptr;
  parse(arguments, "OOOO", &sizes, &dtype, &low, &high);
  return wrap(generator_of(self).integers(to_ints(sizes), to_int(low), to_int(high), to_dtype(dtype)));
}

Object exponential(PyObject* self, PyObject* arguments) {
  PyObject *sizes = nullptr, *dtype = nullptr;
  double rate = 0;
  parse(arguments, "OOd", &sizes, &dtype, &rate);
  return wrap(generator_of(self).exponential(to_ints(sizes), rate, to_dtype(dtype)));
}

Tensor parameter_tensor(PyObject* object) {
  if (!is_tensor(object)) fail(ErrorKind::Type, "expected a tensor, not {}", type_name_of(object));
  return unwrap(object);
}

template <Tensor (*kDraw)(Generator&, const Tensor&)>
Object draw_from(PyObject* self, PyObject* parameter) {
  return wrap(kDraw(generator_of(self), parameter_tensor(parameter)));
}

Object binomial(PyObject* self, PyObject* arguments) {
  PyObject *count = nullptr, *probability = nullptr;
  parse(arguments, "OO", &count, &probability);
  return wrap(draw_binomial(generator_of(self), parameter_tensor(count), parameter_tensor(probability)));
}

Object permutation(PyObject* self, PyObject* count) {
  return wrap(generator_of(self).permutation(to_int(count)));
}
Object key(PyObject* self, PyObject*) { return wrap_int(static_cast<int64_t>(generator_of(self).bits())); }

PyMethodDef generator_methods[] = {
    {"manual_seed", entry<manual_seed>, METH_O, "Starts the stream again from a seed."},
    {"initial_seed", entry<initial_seed>, METH_NOARGS, "The seed that the stream started from."},
    {"_get_state", entry<get_state>, METH_NOARGS},
    {"_set_state", entry<set_state>, METH_O},
    {"_uniform", entry<uniform>, METH_VARARGS},
    {"_normal", entry<normal>, METH_VARARGS},
    {"_integers", entry<integers>, METH_VARARGS},
    {"_exponential", entry<exponential>, METH_VARARGS},
    {"_gamma", entry<draw_from<draw_gamma>>, METH_O},
    {"_poisson", entry<draw_from<draw_poisson>>, METH_O},
    {"_binomial", entry<binomial>, METH_VARARGS},
    {"_permutation", entry<permutation>, METH_O},
    {"_key", entry<key>, METH_NOARGS},
    {},
};

}  // namespace

void add_generator_type(PyObject* module) {
  add_type(module, "rushlight._C.Generator", sizeof(GeneratorObject), Py_TPFLAGS_BASETYPE,
           {{Py_tp_new, slot(construct_generator)},
            {Py_tp_dealloc, slot(free_instance)},
            {Py_tp_methods, generator_methods}});
}

}  // namespace rushlight::python
