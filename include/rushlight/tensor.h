#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rushlight/counted.h"
#include "rushlight/dtype.h"
#include "rushlight/error.h"

namespace rushlight {

struct TensorImpl;

/// A handle to a strided array. Copies of a handle are the same tensor, as in Python.
///
/// Tensors share the plan caches, so only one thread may use the library at a time.
class RUSHLIGHT_API Tensor {
 public:
  /// No tensor, as `grad()` gives before any backward pass.
  Tensor() = default;
  explicit Tensor(detail::Ref<TensorImpl> impl) : impl_(std::move(impl)) {}
  explicit operator bool() const { return static_cast<bool>(impl_); }

  DType dtype() const;
  std::span<const int64_t> sizes() const;
  std::span<const int64_t> strides() const;
  int64_t dim() const;
  /// A negative `dim` counts from the end.
  int64_t size(int64_t dim) const;
  int64_t numel() const;
  /// "cpu", or as in "cuda:0".
  std::string device() const;
  /// Itself if it is on that device, or else a copy through which gradients flow.
  Tensor to(std::string_view device) const;

  /// The value of a tensor of one element.
  double item() const;
  /// The elements in row-major order.
  std::vector<double> values() const;
  /// The address of the first element, on its device. Compiled code allows for writes through it from then
  /// on.
  void* data() const;

  bool requires_grad() const;
  const Tensor& set_requires_grad(bool required = true) const;
  Tensor grad() const;
  void set_grad(const Tensor& gradient) const;
  /// Adds this scalar's gradient to `grad()` of every leaf that it depends on.
  void backward() const;

  /// Private to the library.
  const detail::Ref<TensorImpl>& operator->() const { return impl_; }

 private:
  detail::Ref<TensorImpl> impl_;
};

}  // namespace rushlight
