// Sizes that are more than numbers: under `jit`, and while a compiled call has a size that depends on data.
// A tensor's own sizes are then hints, and its formulas say what they stand for.
#pragma once

#include <memory>

#include "base/arena.h"
#include "symbolic/size_env.h"

namespace rushlight {

struct TensorImpl;

/// The symbols of one trace, or the unknown sizes of one record.
class SymbolScope : public SizeWatcher, public std::enable_shared_from_this<SymbolScope> {
 public:
  SymbolScope();

  /// Whether its symbols mean something here. For other threads, and once it closes, they are plain values.
  bool is_open() const { return !is_closed && is_this_threads(); }
  bool is_this_threads() const;
  /// Makes sure that each symbol's value is known.
  virtual void settle() {}

  SizeEnv env;
  Arena arena;
  std::vector<TensorImpl*> tensors;  // Those that have its formulas; null where one has died.
  bool is_closed = false;

 private:
  const void* thread_;
};

inline SymbolScope& scope_of(Size size) { return *static_cast<SymbolScope*>(size.expr()->env->watcher); }

/// `size` itself while its scope is open, and otherwise its value.
Size current(Size size);

/// Integers that may have formulas. Code that reads them as `Ints` sees the hints.
class SizeList : public Ints {
 public:
  SizeList() {}  // NOLINT(modernize-use-equals-default): as for SmallVector.
  SizeList(Ints values) : Ints(std::move(values)) {}
  SizeList(IntSpan values) : Ints(values) {}
  SizeList(ShapeSpan sizes) {
    for (const Size size : sizes) push_back(size);
  }
  SizeList(const Shape& sizes) : SizeList(ShapeSpan(sizes)) {}
  SizeList(std::initializer_list<Size> sizes) : SizeList(ShapeSpan(sizes.begin(), sizes.size())) {}

  void push_back(Size size) {
    if (symbolic_ || !size.is_constant()) [[unlikely]]
      return push_formula(size);
    Ints::push_back(size.hint());
  }
  void append(const SizeList& more);

  bool is_symbolic() const { return symbolic_ != nullptr; }
  Size formula(size_t index) const { return symbolic_ ? current(symbolic_->sizes[index]) : (*this)[index]; }
  Shape formulas() const;
  /// Brings the values up to date, if the scope has closed since.
  void refresh() {
    if (symbolic_) *this = formulas();
  }

 private:
  struct Formulas {
    std::shared_ptr<SymbolScope> scope;
    Shape sizes;
  };

  void push_formula(Size size);

  std::shared_ptr<Formulas> symbolic_;
};

struct SymbolicGeometry {
  Shape sizes, strides;
  Size offset;
  Size storage_bytes;
};

struct TensorFormulas {
  TensorFormulas(SymbolScope& owner, TensorImpl& tensor);
  TensorFormulas(const TensorFormulas&) = delete;
  TensorFormulas& operator=(const TensorFormulas&) = delete;
  ~TensorFormulas() { scope->tensors[place] = nullptr; }

  std::shared_ptr<SymbolScope> scope;
  size_t place;
  SymbolicGeometry geometry;
};

}  // namespace rushlight
