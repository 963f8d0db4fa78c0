// The tape as Python sees it: its nodes, their hooks, and the hooks on what they save.
#include <unordered_map>

#include "autograd/node_hooks.h"
#include "autograd/saved_tensor.h"
#include "python/bridge.h"
#include "python/transforms.h"
#include "tensor/node_observer.h"

namespace rushlight::python {
namespace {

struct NodeObject {
  PyObject_HEAD Ref<GradNode> node;
};

/// A node keeps its Python object while that lives, so that a walk over the tape can tell nodes apart.
auto& node_objects = *new std::unordered_map<const GradNode*, PyObject*>;
/// Gives the subclass for nodes of a name.
PyObject* node_class_named = nullptr;
/// While anomalies are sought, these are called with each new node's metadata, and after each node has run.
PyObject *note_new_node = nullptr, *check_node = nullptr;

Ref<GradNode>& node_of(PyObject* self) { return reinterpret_cast<NodeObject*>(self)->node; }

template <class... Objects>
Object call_python(PyObject* callable, const Objects&... arguments) {
  return Object::check(PyObject_CallFunctionObjArgs(callable, arguments.get()..., nullptr));
}

PyObject* refuse_node(PyTypeObject*, PyObject*, PyObject*) {
  PyErr_SetString(PyExc_TypeError, "nodes are made only by operators");
  return nullptr;
}

void destroy_node(PyObject* self) {
  const auto found = node_objects.find(node_of(self).get());
  if (found != node_objects.end() && found->second == self) node_objects.erase(found);
  std::destroy_at(&node_of(self));
  free_instance(self);
}

Object node_name(PyObject* self, PyObject*) { return wrap_text(node_of(self)->name()); }

Object node_edges(PyObject* self, PyObject*) {
  return tuple_of(node_of(self)->edges, [](const Edge& edge) {
    return tuple_of(std::array{wrap_node(edge.node), wrap_int(edge.output)},
                    [](Object item) { return item; });
  });
}

Object node_leaf(PyObject* self, PyObject*) {
  const auto* accumulator = dynamic_cast<AccumulateNode*>(node_of(self).get());
  return accumulator ? wrap(accumulator->leaf) : none();
}

/// A node's dict lies among its hooks, and does nothing as one.
struct Metadata {
  Tensor operator()(const Tensor&) const { return {}; }

  Object dict;
};

Object metadata_of(GradNode& node) {
  for (const GradHook& hook : node.hooks) {
    if (const auto* found = hook.function.target<Metadata>()) return found->dict;
  }
  const Metadata made{Object::check(PyDict_New())};
  node.hooks.push_back({UINT64_MAX, 0, made});
  return made.dict;
}

Object node_metadata(PyObject* self, PyObject*) { return metadata_of(*node_of(self)); }

template <bool kIsBefore>
Object add_hook_to_node(PyObject* self, PyObject* function) {
  const auto run = [callable = Object::borrow(function)](Tensors& arrived, Tensors& results) {
    const Object given = kIsBefore ? call_python(callable.get(), wrap_all(arrived))
                                   : call_python(callable.get(), wrap_all(results), wrap_all(arrived));
    if (given.get() != Py_None) (kIsBefore ? arrived : results) = optional_tensors(given.get());
  };
  return wrap_int(static_cast<int64_t>(add_node_hook(node_of(self)->hooks, {kIsBefore, run})));
}

Object remove_hook_from_node(PyObject* self, PyObject* key) {
  const auto sought = static_cast<uint64_t>(to_int(key));
  std::erase_if(node_of(self)->hooks, [&](const GradHook& hook) { return hook.key == sought; });
  return none();
}

Object add_accumulation_hook(PyObject*, PyObject* arguments) {
  PyObject *leaf = nullptr, *function = nullptr;
  parse(arguments, "O!O", types.tensor_base, &leaf, &function);
  const auto run = [callable = Object::borrow(function)](Tensors& arrived, Tensors&) {
    if (call_python(callable.get(), wrap(arrived[0])).get() != Py_None)
      fail("a hook given to register_post_accumulate_grad_hook must return None; change the tensor's grad");
  };
  return wrap_int(static_cast<int64_t>(add_node_hook(unwrap(leaf)->extras().leaf_hooks, {false, run})));
}

Object set_node_classes(PyObject*, PyObject* function) {
  node_class_named = Object::borrow(function).release();
  return none();
}

Object watch_nodes(PyObject*, PyObject* arguments) {
  PyObject *note = nullptr, *check = nullptr;
  parse(arguments, "OO", &note, &check);
  for (const auto& [kept, given] : {std::pair(&note_new_node, note), std::pair(&check_node, check)}) {
    PyObject* const old = std::exchange(*kept, Object::borrow(given).release());
    Py_XDECREF(old);
  }
  on_new_node =
      note == Py_None ? nullptr : +[](GradNode& node) { call_python(note_new_node, metadata_of(node)); };
  after_each_node = check == Py_None ? nullptr : +[](GradNode& node, const Tensors& results) {
    call_python(check_node, wrap_node(Ref<GradNode>(&node)), wrap_all(results));
  };
  return none();
}

Object push_saved_tensor_hooks(PyObject*, PyObject* arguments) {
  PyObject *pack = nullptr, *unpack = nullptr;
  parse(arguments, "OO", &pack, &unpack);
  ++transform_depth;  // A replay would save tensors past the hooks, and a trace would pack its own.
  packers().emplace_back(
      [pack = Object::borrow(pack), unpack = Object::borrow(unpack)](const Tensor& tensor) {
        return [unpack, packed = call_python(pack.get(), wrap(tensor))] {
          const Object result = call_python(unpack.get(), packed);
          if (!is_tensor(result.get()))
            fail(ErrorKind::Type, "an unpack hook must return a tensor, not {}", type_name_of(result.get()));
          return unwrap(result.get());
        };
      });
  return none();
}

Object pop_saved_tensor_hooks(PyObject*, PyObject*) {
  if (packers().empty()) fail("saved_tensors_hooks: this thread has none to remove");
  packers().pop_back();
  --transform_depth;
  return none();
}

PyMethodDef node_methods[] = {
    {"name", entry<node_name>, METH_NOARGS},
    {"_edges", entry<node_edges>, METH_NOARGS},
    {"_leaf", entry<node_leaf>, METH_NOARGS},
    {"_metadata", entry<node_metadata>, METH_NOARGS},
    {"_add_prehook", entry<add_hook_to_node<true>>, METH_O},
    {"_add_hook", entry<add_hook_to_node<false>>, METH_O},
    {"_remove_hook", entry<remove_hook_from_node>, METH_O},
    {},
};

PyMethodDef tape_functions[] = {
    {"add_accumulation_hook", entry<add_accumulation_hook>, METH_VARARGS},
    {"set_node_classes", entry<set_node_classes>, METH_O},
    {"watch_nodes", entry<watch_nodes>, METH_VARARGS},
    {"push_saved_tensor_hooks", entry<push_saved_tensor_hooks>, METH_VARARGS},
    {"pop_saved_tensor_hooks", entry<pop_saved_tensor_hooks>, METH_NOARGS},
    {},
};

}  // namespace

Object wrap_node(const Ref<GradNode>& node) {
  if (!node) return none();
  if (const auto known = node_objects.find(node.get());
      known != node_objects.end() && is_alive(known->second))
    return Object::borrow(known->second);
  const Object type = call_python(node_class_named, wrap_text(node->name()));
  Object object =
      Object::check(PyType_GenericAlloc(with_our_layout(reinterpret_cast<PyTypeObject*>(type.get())), 0));
  std::construct_at(&node_of(object.get()), node);
  node_objects[node.get()] = object.get();
  return object;
}

void add_nodes(PyObject* module) {
  types.node = add_type(
      module, "rushlight._C.Node", sizeof(NodeObject), Py_TPFLAGS_BASETYPE,
      {{Py_tp_new, slot(refuse_node)}, {Py_tp_dealloc, slot(destroy_node)}, {Py_tp_methods, node_methods}});
  checked(PyModule_AddFunctions(module, tape_functions));
}

}  // namespace rushlight::python
