#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/error.h"

namespace rushlight {

/// A vector that holds up to N elements without allocating.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): value-initialising must not zero the storage.
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items); }
  SmallVector(std::span<const T> items) { append(items); }
  template <std::input_iterator It>
  SmallVector(It first, It last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    append(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    reserve(size_t{size_} + 1);
    new (data_ + size_++) T(std::move(value));
  }
  void pop_back() { data_[--size_].~T(); }
  /// `items` must not be part of this vector.
  template <class Range>
  void append(const Range& items) {
    reserve(size_ + std::size(items));
    T* next = end();
    for (const auto& item : items) new (next++) T(item);
    size_ = static_cast<uint32_t>(next - data_);
  }
  void insert(const T* position, T value) {
    const auto index = position - data_;
    push_back(std::move(value));
    std::rotate(data_ + index, end() - 1, end());
  }
  void erase(const T* position) {
    T* at = data_ + (position - data_);
    std::move(at + 1, end(), at);
    pop_back();
  }
  void resize(size_t count, const T& value = T()) {
    while (size_ > count) pop_back();
    reserve(count);
    for (size_t index = size_; index < count; ++index) new (data_ + index) T(value);
    size_ = static_cast<uint32_t>(count);
  }
  /// Adds default-initialised elements, so numbers have no value yet.
  void grow_to(size_t count) {
    reserve(count);
    for (size_t index = size_; index < count; ++index) new (data_ + index) T;
    size_ = static_cast<uint32_t>(std::max<size_t>(count, size_));
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]]
      grow(count);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  [[gnu::noinline]] void grow(size_t count) {
    const size_t capacity = std::max(count, size_t{capacity_} * 2);
    T* moved = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), moved);
    release();
    data_ = moved;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void release() {
    std::destroy(begin(), end());
    if (data_ != local()) std::allocator<T>().deallocate(data_, capacity_);
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    if (other.data_ == other.local()) {
      data_ = local();
      std::uninitialized_move(other.begin(), other.end(), data_);
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.local());
      other.size_ = 0;
      other.capacity_ = N;
    }
  }

  T* data_ = local();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) unsigned char local_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

/// Sizes, strides or dimension numbers.
using Ints = SmallVector<int64_t, 6>;
using IntSpan = std::span<const int64_t>;

/// Prints as `[2, 3]`.
template <class T, size_t N>
std::string to_string(const SmallVector<T, N>& items) {
  std::string text = "[";
  for (const T& item : items) text += fmt::format("{}{}", &item == items.begin() ? "" : ", ", item);
  return text + "]";
}

}  // namespace rushlight

template <class T, size_t N>
struct fmt::formatter<rushlight::SmallVector<T, N>> : rushlight::ToStringFormatter {};
