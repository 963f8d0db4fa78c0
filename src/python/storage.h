// Memory that is shared with other libraries.
#pragma once

#include "python/bridge.h"

namespace rushlight::python {

/// Keeps a tensor's memory alive, and exposed, for as long as it lives itself.
class Loan {
 public:
  Loan(const Tensor& tensor, const char* reason);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  /// Of the tensor's first element.
  void* address() const { return address_; }

 private:
  void* address_ = nullptr;
  Ref<Storage> storage_;
};

/// Anything but a tensor is a TypeError.
Tensor required_tensor(PyObject* object);
/// Refuses sizes and strides from outside that no tensor can have.
void check_strides(const Geometry& geometry);

Object export_dlpack(PyObject*, PyObject* arguments);
Object import_dlpack(PyObject*, PyObject* arguments);
void add_storage_functions(PyObject* module);

}  // namespace rushlight::python
