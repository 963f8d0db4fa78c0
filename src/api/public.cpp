// What the headers in include/rushlight declare, in terms of the layers beneath.
#include "api/public.h"

#include <charconv>

#include "autograd/dispatch.h"
#include "autograd/engine.h"
#include "autograd/transfer.h"
#include "backends/gpu/devices.h"
#include "base/stats.h"
#include "base/thread_pool.h"
#include "rushlight/rushlight.h"
#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

TensorImpl& defined(const Tensor& tensor) {
  if (!tensor)
    fail(ErrorKind::Value,
         "this Tensor is empty: it was default-constructed, or is a gradient that does not exist");
  return impl_of(tensor);
}

const TensorImpl& sized(const Tensor& tensor) {
  fix_sizes(defined(tensor));
  return impl_of(tensor);
}

}  // namespace

DType Tensor::dtype() const { return defined(*this).dtype; }
IntSpan Tensor::sizes() const { return sized(*this).sizes; }
IntSpan Tensor::strides() const { return sized(*this).strides; }
std::string Tensor::device() const { return name_of(defined(*this).storage->device); }

Device* device_named(std::string_view device, std::string_view caller) {
  const std::string_view type = device.substr(0, device.find(':')),
                         number = device.substr(std::min(type.size() + 1, device.size()));
  const auto* kind = std::ranges::find(kDeviceKindNames, type);
  int index = 0;
  const bool has_index =
      !number.empty() && std::from_chars(number.begin(), number.end(), index).ptr == number.end();
  if (kind == std::end(kDeviceKindNames) || (type != device && !has_index))
    fail(ErrorKind::Value,
         "{}: '{}' is not a device: expected cpu, cuda or opencl, with an optional index as in 'cuda:0'",
         caller, device);
  return type == "cpu" ? nullptr : &gpu::open_gpu(static_cast<DeviceKind>(kind - kDeviceKindNames), index);
}

Tensor Tensor::to(std::string_view device) const {
  return transferred(handle_of(defined(*this)), device_named(device, "to"));
}

int64_t Tensor::dim() const { return defined(*this).rank(); }
int64_t Tensor::numel() const { return sized(*this).numel; }

int64_t Tensor::size(int64_t dim) const {
  if (this->dim() == 0)
    fail(ErrorKind::Index, "size: dimension {} was given, but the tensor has no dimensions", dim);
  return sizes()[wrap_dim(dim, this->dim())];
}

double Tensor::item() const {
  const DType type = dtype();
  return decode<double>(single_element(*this, "item()"), type);
}

std::vector<double> Tensor::values() const {
  std::vector<double> result;
  result.reserve(numel());
  const Tensor host = on_host(*this, "values()");
  const std::byte* memory = readable_storage(host, "values()");
  visit_dtype(dtype(), [&]<class T>(T) {
    for_each_position(impl_of(host), [&](int64_t at) {
      result.push_back(convert<double>(reinterpret_cast<const T*>(memory)[at]));
    });
  });
  return result;
}

void* Tensor::data() const { return expose(handle_of(defined(*this)), "data()"); }
bool Tensor::requires_grad() const { return rushlight::requires_grad(defined(*this)); }

const Tensor& Tensor::set_requires_grad(bool required) const {
  rushlight::set_requires_grad(defined(*this), required);
  return *this;
}

Tensor Tensor::grad() const { return grad_of(defined(*this)); }
void Tensor::set_grad(const Tensor& gradient) const { rushlight::set_grad(defined(*this), gradient); }
void Tensor::backward() const {
  run_backward({.outputs = {handle_of(defined(*this))}, .gradients = {Tensor()}});
}

NoGrad::NoGrad() : was_enabled_(std::exchange(grad_enabled, false)) {}
NoGrad::~NoGrad() { grad_enabled = was_enabled_; }

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, bool create_graph) {
  if (inputs.empty()) fail(ErrorKind::Value, "grad: inputs must not be empty");
  BackwardRequest request{{handle_of(defined(output))}, {Tensor()}, {}, false, create_graph, create_graph};
  for (const Tensor& input : inputs) request.inputs.push_back(handle_of(defined(input)));
  const Tensors gradients = run_backward(request);
  return {gradients.begin(), gradients.end()};
}

void call_compiled(const std::function<void()>& body, const CompileOptions& options) {
  run_compiled(options, body);
}

CompilerStats compiler_stats() {
  return {counters.compiles, counters.kernels, counters.breaks, counters.cache_hits,
          static_cast<double>(counters.compile_nanoseconds) * 1e-9};
}

int get_num_threads() { return thread_count(); }
void set_num_threads(int count) { set_thread_count(count); }

Tensor tensor(const std::vector<double>& values, const Sizes& sizes, DType dtype) {
  if (checked_numel(sizes) != static_cast<int64_t>(values.size())) {
    fail(ErrorKind::Value, "tensor: {} values do not fill the shape {}", values.size(), Ints(IntSpan(sizes)));
  }
  Tensor result = make_empty(sizes, dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    std::transform(values.begin(), values.end(), result->storage->memory.data<T>(), convert<T, double>);
  });
  return result;
}

Tensor cross_entropy(const Tensor& logits, const Tensor& classes) {
  return call("cross_entropy", {logits, classes});
}

}  // namespace rushlight
