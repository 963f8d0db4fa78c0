// Reference counting, here only so that copying a Tensor is inline. Nothing in `detail` is public.
#pragma once

#include <cstdint>
#include <utility>

#include "rushlight/export.h"

namespace rushlight::detail {

struct RUSHLIGHT_API Counted {
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  uint32_t references = 0;
};

/// Deletes without deep recursion, however long a chain the object owns.
RUSHLIGHT_API void destroy(Counted* object) noexcept;

template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(Counted* object) : object_(object) {
    if (object_) ++object_->references;
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && --object_->references == 0) destroy(object_);
  }

  explicit operator bool() const { return object_ != nullptr; }
  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }

 private:
  Counted* object_ = nullptr;
};

}  // namespace rushlight::detail
