// Exported programs, as the package drives them. Their weights are tensors that the package holds.
#include <unistd.h>

#include "autograd/history.h"
#include "io/conversion.h"
#include "io/executable.h"
#include "io/fields.h"
#include "io/file.h"
#include "python/jit.h"
#include "python/storage.h"
#include "tensor/geometry.h"
#include "tensor/placement.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

constexpr const char* kProgramReader = "an exported program";

struct GraphObject {
  PyObject_HEAD const io::Executable* program;
};

PyTypeObject* graph_type = nullptr;
PyObject* input_error = nullptr;

const io::Executable& program_of(PyObject* self) { return *reinterpret_cast<GraphObject*>(self)->program; }

void destroy_graph(PyObject* self) {
  delete reinterpret_cast<GraphObject*>(self)->program;
  free_instance(self);
}

/// Lets other Python threads run while it lives. No tensor may be touched meanwhile.
class InterpreterRelease {
 public:
  explicit InterpreterRelease(bool releases = true) : thread_(releases ? PyEval_SaveThread() : nullptr) {}
  InterpreterRelease(const InterpreterRelease&) = delete;
  InterpreterRelease& operator=(const InterpreterRelease&) = delete;
  ~InterpreterRelease() {
    try {
      if (thread_) PyEval_RestoreThread(thread_);
    } catch (...) {
      // Python is exiting, and would unwind this daemon thread through code that needs the lock.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* thread_;
};

/// Makes sure that no gradient is silently lost.
class ExportedNode : public GradNode {
 public:
  std::string name() const override { return "ExportedProgramBackward"; }
  Tensors apply(Tensors, const Flags&) override {
    fail(ErrorKind::NotImplemented,
         "Rushlight lacks gradients through an exported program; call it under no_grad(), or train the "
         "original module");
  }
};

Object graph_and_tensors(std::unique_ptr<io::Executable> program, std::span<const Tensor> tensors) {
  const Object graph = Object::check(PyType_GenericAlloc(graph_type, 0));
  reinterpret_cast<GraphObject*>(graph.get())->program = program.release();
  return Object::check(PyTuple_Pack(2, graph.get(), tuple_of(tensors, wrap).get()));
}

Object pack_objects(std::initializer_list<Object> parts) {
  return tuple_of(parts, [](const Object& part) { return part; });
}

Object wrap_bytes(std::span<const std::byte> bytes) {
  return Object::check(
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
}

std::span<const char> bytes_in(PyObject* object) {
  char* data = nullptr;
  Py_ssize_t count = 0;
  checked(PyBytes_AsStringAndSize(object, &data, &count));
  return {data, static_cast<size_t>(count)};
}

/// The storage of each weight, given each named tensor as it now is.
std::vector<Ref<Storage>> weights_in(const io::Contents& contents, const Tensors& tensors) {
  ensure(tensors.size() == contents.tensors.size(), "each named tensor is given");
  std::vector<Ref<Storage>> storages(contents.weights.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    const io::NamedTensor& named = contents.tensors[index];
    const Tensor& tensor = tensors[index];
    if (!tensor) io::fail_input("{} is None", named.name);
    settled_storage(tensor, kProgramReader);
    if (tensor->dtype != named.dtype || !std::ranges::equal(tensor->sizes, named.sizes)) {
      io::fail_input("{} is now {} of shape {}, but was {} of shape {}; convert a module before exporting it",
                     named.name, tensor->dtype, tensor->sizes, named.dtype, Ints(IntSpan(named.sizes)));
    }
    Ref<Storage>& storage = storages[named.weight];
    if (!storage) storage = tensor->storage;
    bool lies_alike = storage.get() == tensor->storage.get() && tensor->offset == named.offset &&
                      storage->bytes >= contents.weights[named.weight].bytes;
    for (size_t dim = 0; tensor->numel > 0 && dim < named.sizes.size(); ++dim)
      lies_alike &= named.sizes[dim] == 1 || tensor->strides[dim] == named.strides[dim];
    if (!lies_alike)
      io::fail_input("{} no longer lies in memory as it did; change it with copy_ instead of replacing it",
                     named.name);
  }
  return storages;
}

/// The inverse. Tensors that were one are one again.
std::vector<Tensor> tensors_in(const io::Contents& contents, std::span<const Ref<Storage>> storages) {
  std::map<std::tuple<int64_t, DType, int64_t, io::Numbers, io::Numbers>, Tensor> made;
  std::vector<Tensor> tensors;
  for (const auto& [name, role, weight, dtype, sizes, strides, offset] : contents.tensors) {
    const Storage& storage = *storages[weight];
    Tensor& tensor = made[{weight, dtype, offset, sizes, strides}];
    if (!tensor)
      tensor = make_on_storage(storages[weight], dtype, {IntSpan(sizes), IntSpan(strides), offset});
    if (dtype == DType::Bool && storage.data && !storage.device && tensor->numel > 0 &&
        !io::are_flags(storage.data + offset, span_of(impl_of(tensor))))
      io::fail_damaged("{} holds a byte other than 0 or 1", name);
    tensors.push_back(tensor);
  }
  return tensors;
}

/// Takes the named sizes, inputs, outputs, named tensors and traces; `export/_tracing.py` shows their forms.
Object convert_traces(PyObject*, PyObject* arguments) {
  PyObject *sizes = nullptr, *inputs = nullptr, *outputs = nullptr, *tensors = nullptr, *traces = nullptr;
  parse(arguments, "OOOOO", &sizes, &inputs, &outputs, &tensors, &traces);
  const auto rows_of = [](PyObject* table) {
    std::vector<std::vector<Object>> rows;
    for (const Object& row : items_of(table)) rows.push_back(items_of(row.get()));
    return rows;
  };
  const auto text_in = [](const Object& object) { return std::string(to_text(object.get())); };
  io::Contents interface;
  for (const auto& row : rows_of(sizes))
    interface.sizes.push_back({text_in(row.at(0)), to_int(row.at(1).get()), to_int(row.at(2).get())});
  for (const auto& row : rows_of(inputs)) {
    io::Input& input = interface.inputs.emplace_back(io::Input{text_in(row.at(0))});
    for (const Object& item : items_of(row.at(1).get())) {
      const std::vector<int64_t> extent = to_ints(item.get());
      input.shape.push_back({extent.at(0), extent.at(1), extent.at(2)});
    }
  }
  for (const Object& name : items_of(outputs)) interface.outputs.push_back({text_in(name)});
  io::Conversion conversion(std::move(interface));
  for (const auto& row : rows_of(tensors)) {
    using Role = io::NamedTensor::Role;
    const auto& roles = io::Vocabulary<Role>::kWords;
    const auto* role = std::ranges::find(roles, to_text(row.at(1).get()), &io::Word<Role>::second);
    ensure(role != std::end(roles), "a tensor has a known role");
    conversion.add_tensor(text_in(row.at(0)), role->first, required_tensor(row.at(2).get()));
  }
  for (const auto& row : rows_of(traces))
    conversion.add_trace(*unwrap_entry(row.at(0).get()).script, to_ints(row.at(1).get()));
  return graph_and_tensors(std::make_unique<io::Executable>(std::move(conversion.contents)),
                           conversion.tensors);
}

/// Takes bytes, and whether they are a path.
Object load_program(PyObject*, PyObject* arguments) {
  PyObject* source = nullptr;
  int is_path = 0;
  parse(arguments, "Op", &source, &is_path);
  const std::span<const char> bytes = bytes_in(source);
  std::unique_ptr<io::Executable> program;
  std::shared_ptr<Allocation> memory;
  {
    const InterpreterRelease released;
    io::Unpacked file =
        is_path != 0 ? io::read_file({bytes.begin(), bytes.end()}) : io::read_memory(std::as_bytes(bytes));
    program = std::make_unique<io::Executable>(std::move(file.contents));
    memory = std::make_shared<Allocation>(std::move(file.weights));
  }
  std::vector<Ref<Storage>> storages;
  for (const io::Weight& weight : program->contents().weights) {
    Storage& storage = *storages.emplace_back(new Storage);
    storage.owner = memory;
    storage.data = memory->data() + weight.offset;
    storage.bytes = weight.bytes;
  }
  const std::vector<Tensor> tensors = tensors_in(program->contents(), storages);
  return graph_and_tensors(std::move(program), tensors);
}

/// Takes a function that writes bytes, the weights on the CPU, and the attachments.
Object save_program(PyObject* self, PyObject* arguments) {
  PyObject *write = nullptr, *weights = nullptr, *attachments = nullptr;
  parse(arguments, "OOO", &write, &weights, &attachments);
  io::Contents contents = program_of(self).contents();
  contents.attachments.clear();
  for (const Object& item : items_of(attachments)) {
    const std::vector<Object> pair = items_of(item.get());
    const std::span<const char> bytes = bytes_in(pair.at(1).get());
    contents.attachments.push_back({std::string(to_text(pair.at(0).get())), {bytes.begin(), bytes.end()}});
  }
  const Tensors tensors = optional_tensors(weights);
  std::vector<const std::byte*> addresses;
  for (const Tensor& tensor : tensors) {
    ensure(tensor->storage->bytes >= contents.weights.at(addresses.size()).bytes, "a weight has its bytes");
    addresses.push_back(readable_storage(tensor, "export.save"));
  }
  io::write_file(contents, addresses, [&](std::span<const std::byte> bytes) {
    Object::check(PyObject_CallFunctionObjArgs(write, wrap_bytes(bytes).get(), nullptr));
  });
  return none();
}

Object weights_of_tensors(PyObject* self, PyObject* tensors) {
  const io::Contents& contents = program_of(self).contents();
  Tensors weights;
  for (const Ref<Storage>& storage : weights_in(contents, optional_tensors(tensors)))
    weights.push_back(
        make_on_storage(storage, DType::UInt8, {{contents.weights[weights.size()].bytes}, {1}}));
  return wrap_all(weights);
}

Object tensors_of_weights(PyObject* self, PyObject* weights) {
  const io::Contents& contents = program_of(self).contents();
  std::vector<Ref<Storage>> storages;
  run_record();
  for (const Tensor& weight : optional_tensors(weights)) {
    ensure(weight->offset == 0 && weight->storage->bytes >= contents.weights.at(storages.size()).bytes,
           "a weight has its bytes");
    storages.push_back(weight->storage);
  }
  ensure(storages.size() == contents.weights.size(), "each weight is given");
  return tuple_of(tensors_in(contents, storages), wrap);
}

Tensor tensor_from_output(io::DenseTensor& output, Device* device) {
  Tensor tensor = make_unallocated(output.sizes, output.dtype);
  Storage& storage = *tensor->storage;
  storage.device = device;
  storage.data = output.buffer.data;
  storage.memory = std::move(output.buffer.memory->on_host);
  storage.device_memory = std::move(output.buffer.memory->on_device);
  return tensor;
}

/// One call, whose tensors it keeps while other threads run.
class ProgramCall {
 public:
  ProgramCall(const io::Executable& program, Tensors inputs, Tensors named)
      : program_(program),
        contents_(program.contents()),
        inputs_(std::move(inputs)),
        named_(std::move(named)) {
    ensure(inputs_.size() == contents_.inputs.size(), "each input is given");
    device_ = !inputs_.empty()               ? device_of(inputs_[0])
              : named_.empty() || !named_[0] ? nullptr
                                             : device_of(named_[0]);
  }

  Tensors run(uint64_t seed) {
    const Ref<GradNode> node = node_for_outputs();
    const GradModeScope no_grad(false);
    Tensors dense;
    for (const Tensor& input : inputs_) dense.push_back(made_contiguous(input));
    // Recorded work may yet have to read what the program overwrites.
    if (program_.has_state() || std::ranges::any_of(contents_.inputs, &io::Input::is_written))
      run_for_library(kProgramReader);
    std::vector<io::DenseTensor> given;
    for (const Tensor& tensor : dense) {
      const io::Input& input = contents_.inputs[given.size()];
      settled_storage(tensor, kProgramReader);
      const int64_t item = item_size(tensor->dtype);
      std::byte* const data = hold(tensor->storage, input.name, input.is_written);
      given.push_back(
          {tensor->dtype,
           tensor->sizes,
           {data + (tensor->numel == 0 ? 0 : tensor->offset * item), tensor->numel * item, true}});
    }
    const std::vector<Ref<Storage>> storages = weights_in(contents_, named_);
    std::vector<io::Buffer> weights(storages.size());
    for (const io::NamedTensor& named : contents_.tensors)
      weights[named.weight].data =
          hold(storages[named.weight], named.name, contents_.weights[named.weight].is_state);

    std::vector<io::DenseTensor> results;
    {
      const InterpreterRelease released(!device_);
      results = program_.run({given, weights, device_, seed});
    }
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (contents_.inputs[index].is_written && !same_tensor(dense[index], inputs_[index]))
        assign(inputs_[index], dense[index]);
    }
    Tensors outputs;
    for (io::DenseTensor& result : results) {
      outputs.push_back(tensor_from_output(result, device_));
      if (node && is_floating(result.dtype)) outputs.back()->history = {node, 0};
    }
    return outputs;
  }

 private:
  Ref<GradNode> node_for_outputs() const {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (!contents_.inputs[index].is_written) continue;
      check_writable(impl_of(inputs_[index]), false);
      if (grad_enabled && requires_grad(impl_of(inputs_[index]))) ExportedNode().apply({}, {});
    }
    Ref<GradNode> node;
    for (const Tensors* group : {&inputs_, &named_}) {
      for (const Tensor& tensor : *group) {
        if (!grad_enabled || !tensor || !requires_grad(impl_of(tensor))) continue;
        if (!node) node = Ref<GradNode>(new ExportedNode);
        node->edges.push_back(edge_of(impl_of(tensor)));
      }
    }
    return node;
  }

  std::byte* hold(const Ref<Storage>& storage, const std::string& name, bool is_written) {
    if (storage->device != device_) {
      io::fail_input("{} is on {}, but the call is on {}; move the module and its inputs with to()", name,
                     name_of(storage->device), name_of(device_));
    }
    storage->version += is_written ? 1 : 0;
    held_.push_back(storage);
    return storage->data;
  }

  const io::Executable& program_;
  const io::Contents& contents_;
  const Tensors inputs_, named_;
  Device* device_;
  std::vector<Ref<Storage>> held_;
};

template <Object (*kFunction)(PyObject*, PyObject*)>
Object with_input_errors(PyObject* self, PyObject* arguments) {
  try {
    return kFunction(self, arguments);
  } catch (const io::BadInput& error) {
    PyErr_SetString(input_error, error.what());
    throw PythonError();
  }
}

/// Takes the inputs, the named tensors and a seed.
Object run_program(PyObject* self, PyObject* arguments) {
  PyObject *inputs = nullptr, *named = nullptr;
  long long seed = 0;
  parse(arguments, "OOL", &inputs, &named, &seed);
  if (tracer())
    fail(ErrorKind::NotImplemented,
         "jit and export cannot trace an exported program; call it outside, or use compile");
  Tensors given;
  for (const Object& input : items_of(inputs)) given.push_back(required_tensor(input.get()));
  return wrap_all(ProgramCall(program_of(self), std::move(given), optional_tensors(named)).run(seed));
}

Object program_misfit(PyObject* self, PyObject* sizes) {
  const std::optional<std::string> guard = program_of(self).misfit(to_ints(sizes));
  return guard ? wrap_text(*guard) : none();
}

Object program_listing(PyObject* self, PyObject*) {
  return wrap_text(io::listing_of(program_of(self).contents()));
}
Object program_draws(PyObject* self, PyObject*) { return wrap_bool(program_of(self).draws()); }

Object program_sizes(PyObject* self, PyObject*) {
  return tuple_of(program_of(self).contents().sizes, [](const io::NamedSize& size) {
    return pack_objects({wrap_text(size.name), wrap_int(size.low), wrap_int(size.high)});
  });
}

Object program_names(PyObject* self, PyObject*) {
  const io::Contents& contents = program_of(self).contents();
  const auto name_in = [](const auto& item) { return wrap_text(item.name); };
  return pack_objects({tuple_of(contents.inputs, name_in), tuple_of(contents.outputs, name_in)});
}

Object program_tensors(PyObject* self, PyObject*) {
  return tuple_of(program_of(self).contents().tensors, [](const io::NamedTensor& tensor) {
    return pack_objects({wrap_text(tensor.name), wrap_text(io::word_for(tensor.role))});
  });
}

Object program_attachments(PyObject* self, PyObject*) {
  return tuple_of(program_of(self).contents().attachments, [](const io::Attachment& attachment) {
    return pack_objects({wrap_text(attachment.name), wrap_bytes(std::as_bytes(std::span(attachment.bytes)))});
  });
}

PyMethodDef graph_methods[] = {{"run", entry<with_input_errors<run_program>>, METH_VARARGS},
                               {"save", entry<save_program>, METH_VARARGS},
                               {"weights_of", entry<with_input_errors<weights_of_tensors>>, METH_O},
                               {"tensors_of", entry<tensors_of_weights>, METH_O},
                               {"misfit", entry<program_misfit>, METH_O},
                               {"listing", entry<program_listing>, METH_NOARGS},
                               {"draws", entry<program_draws>, METH_NOARGS},
                               {"sizes", entry<program_sizes>, METH_NOARGS},
                               {"names", entry<program_names>, METH_NOARGS},
                               {"roles", entry<program_tensors>, METH_NOARGS},
                               {"attachments", entry<program_attachments>, METH_NOARGS},
                               {}};

PyMethodDef exporting_functions[] = {{"convert_traces", entry<convert_traces>, METH_VARARGS},
                                     {"load_program", entry<load_program>, METH_VARARGS},
                                     {}};

PyObject* refuse_new_graph(PyTypeObject*, PyObject*, PyObject*) {
  PyErr_SetString(PyExc_TypeError, "only export and load make an exported graph");
  return nullptr;
}

}  // namespace

void add_exporting(PyObject* module) {
  graph_type = add_type(module, "rushlight._C.ExportedGraph", sizeof(GraphObject), 0,
                        {{Py_tp_new, slot(refuse_new_graph)},
                         {Py_tp_dealloc, slot(destroy_graph)},
                         {Py_tp_methods, graph_methods}});
  // PyTorch raises one or the other of these, by release and by kind of mismatch.
  const Object bases =
      Object::check(PyTuple_Pack(3, PyExc_AssertionError, PyExc_RuntimeError, PyExc_ValueError));
  Object error = Object::check(PyErr_NewException("rushlight.export.InputError", bases.get(), nullptr));
  add_object(module, "ExportInputError", error);
  input_error = error.release();
  checked(PyModule_AddFunctions(module, exporting_functions));
}

}  // namespace rushlight::python
