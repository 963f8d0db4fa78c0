#include "tensor/formulas.h"

namespace rushlight {
namespace {

thread_local char thread_identity;

}  // namespace

SymbolScope::SymbolScope() : thread_(&thread_identity) { env.watcher = this; }

bool SymbolScope::is_this_threads() const { return thread_ == &thread_identity; }

Size current(Size size) {
  if (size.is_constant() || scope_of(size).is_open()) return size;
  scope_of(size).settle();
  return scope_of(size).env.value_of(size);
}

void SizeList::push_formula(Size size) {
  size = current(size);
  if (symbolic_ && !symbolic_->scope->is_open()) refresh();
  if (!symbolic_ && !size.is_constant()) {
    symbolic_ = std::make_shared<Formulas>(Formulas{scope_of(size).shared_from_this(), {begin(), end()}});
  } else if (symbolic_.use_count() > 1) {
    symbolic_ = std::make_shared<Formulas>(*symbolic_);
  }
  if (symbolic_) symbolic_->sizes.push_back(size);
  Ints::push_back(size.hint());
}

void SizeList::append(const SizeList& more) {
  if (!symbolic_ && !more.symbolic_) return Ints::append(more);
  for (size_t index = 0; index < more.size(); ++index) push_back(more.formula(index));
}

Shape SizeList::formulas() const {
  Shape sizes;
  for (size_t index = 0; index < size(); ++index) sizes.push_back(formula(index));
  return sizes;
}

TensorFormulas::TensorFormulas(SymbolScope& owner, TensorImpl& tensor)
    : scope(owner.shared_from_this()), place(owner.tensors.size()) {
  owner.tensors.push_back(&tensor);
}

}  // namespace rushlight
