// Typed forms of the commonest operators. `call` reaches all the others.
#pragma once

#include "rushlight/call.h"

namespace rushlight {

using Sizes = std::vector<int64_t>;

/// Copies elements given in row-major order.
RUSHLIGHT_API Tensor tensor(const std::vector<double>& values, const Sizes& sizes,
                            DType dtype = DType::Float32);

inline Tensor full(Sizes sizes, Argument value, DType dtype = DType::Float32) {
  return call("_full", {std::move(sizes), std::move(value), dtype});
}
inline Tensor zeros(Sizes sizes, DType dtype = DType::Float32) { return full(std::move(sizes), 0, dtype); }
inline Tensor ones(Sizes sizes, DType dtype = DType::Float32) { return full(std::move(sizes), 1, dtype); }

inline Tensor to(const Tensor& x, DType dtype) { return call("_to_dtype", {x, dtype}); }
inline Tensor clone(const Tensor& x) { return call("_clone", {x}); }
inline Tensor detach(const Tensor& x) { return call("detach", {x}); }
inline Tensor reshape(const Tensor& x, Sizes sizes) { return call("reshape", {x, std::move(sizes)}); }
inline Tensor transpose(const Tensor& x, int64_t a, int64_t b) { return call("transpose", {x, a, b}); }
inline Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length) {
  return call("narrow", {x, dim, start, length});
}

/// A tensor or a number.
template <class T>
concept Arithmetic = std::same_as<T, Tensor> || std::is_arithmetic_v<T>;
template <class A, class B>
concept TensorOperands = Arithmetic<A> && Arithmetic<B> &&
    (std::same_as<A, Tensor> || std::same_as<B, Tensor>);

template <class A, TensorOperands<A> B>
Tensor operator+(const A& a, const B& b) {
  return call("add", {a, b});
}
template <class A, TensorOperands<A> B>
Tensor operator-(const A& a, const B& b) {
  return call("sub", {a, b});
}
template <class A, TensorOperands<A> B>
Tensor operator*(const A& a, const B& b) {
  return call("mul", {a, b});
}
template <class A, TensorOperands<A> B>
Tensor operator/(const A& a, const B& b) {
  return call("div", {a, b});
}
inline Tensor operator-(const Tensor& x) { return call("neg", {x}); }

// These write in place, so views of `a` see the change.
template <Arithmetic B>
Tensor operator+=(const Tensor& a, const B& b) {
  return call("add_", {a, b});
}
template <Arithmetic B>
Tensor operator-=(const Tensor& a, const B& b) {
  return call("sub_", {a, b});
}
template <Arithmetic B>
Tensor operator*=(const Tensor& a, const B& b) {
  return call("mul_", {a, b});
}
template <Arithmetic B>
Tensor operator/=(const Tensor& a, const B& b) {
  return call("div_", {a, b});
}

inline Tensor exp(const Tensor& x) { return call("exp", {x}); }
inline Tensor log(const Tensor& x) { return call("log", {x}); }
inline Tensor tanh(const Tensor& x) { return call("tanh", {x}); }
inline Tensor relu(const Tensor& x) { return call("relu", {x}); }
inline Tensor sum(const Tensor& x) { return call("sum", {x}); }
inline Tensor mean(const Tensor& x) { return call("mean", {x}); }
inline Tensor softmax(const Tensor& x, int64_t dim) { return call("softmax", {x, dim}); }
inline Tensor argmax(const Tensor& x, int64_t dim) { return call("argmax", {x, dim}); }
inline Tensor matmul(const Tensor& a, const Tensor& b) { return call("matmul", {a, b}); }
inline Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}) {
  return call("linear", {x, weight, bias});
}
/// The mean loss of `logits` [rows, classes] for the int64 `classes` [rows].
RUSHLIGHT_API Tensor cross_entropy(const Tensor& logits, const Tensor& classes);

}  // namespace rushlight
