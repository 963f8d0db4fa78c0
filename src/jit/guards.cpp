// Decides whether a script fits a call.
#include "autograd/history.h"
#include "graph/math.h"
#include "jit/replay.h"
#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight::jit {
namespace {

class Binder {
 public:
  Binder(const Script& script, Call& call, Misfit* misfit) : script_(script), call_(call), misfit_(misfit) {}

  bool bind(std::span<TensorImpl* const> arguments, IntSpan numbers) {
    if (grad_enabled != script_.grad_enabled) return refuse("gradients are {}", grad_enabled ? "on" : "off");
    if (default_float() != script_.default_float) return refuse("the default dtype is {}", default_float());
    if (autocast != script_.autocast) return refuse("autocast has changed");
    Frame& frame = call_.frame;
    frame.slots.grow_to(script_.formulas.slot_count());
    frame.cells.clear();
    frame.cells.resize(script_.cell_count);
    call_.inputs.clear();
    for (size_t index = 0; index < numbers.size(); ++index)
      frame.slots[script_.numbers[index]] = numbers[index];
    for (const Input& input : script_.inputs) {
      call_.inputs.push_back(input.source == Input::Source::Argument   ? handle_of(*arguments[input.index])
                             : input.source == Input::Source::Captured ? input.captured
                                                                       : call_.inputs[input.index]->grad);
      if (!fits(input, impl_of(call_.inputs.back()))) return false;
    }
    return (!script_.changes_inputs || are_apart()) && passes_guards();
  }

 private:
  template <class... Args>
  bool refuse(fmt::format_string<const Args&...> format, const Args&... args) const {
    if (misfit_) misfit_->reason = fmt::vformat(format, fmt::make_format_args(args...));
    return false;
  }

  bool fits(const Input& input, TensorImpl& tensor) {
    if (tensor.dtype != input.dtype) return refuse("{} is {}, not {}", input.name, tensor.dtype, input.dtype);
    if (tensor.storage->device != input.device)
      return refuse("{} is on {}, not {}", input.name, name_of(tensor.storage->device),
                    name_of(input.device));
    if (tensor.sizes.size() != input.sizes.size())
      return refuse("{} has {} dimensions, not {}", input.name, tensor.sizes.size(), input.sizes.size());
    int64_t* slot = &call_.frame.slots[input.first_slot];
    for (size_t dim = 0; dim < input.sizes.size(); ++dim) {
      if (input.sizes[dim] == Input::kAnySize) {
        *slot++ = tensor.sizes[dim];
      } else if (tensor.sizes[dim] != input.sizes[dim]) {
        return refuse("{}.shape[{}] is {}, not {}", input.name, dim, tensor.sizes[dim], input.sizes[dim]);
      }
    }
    *slot++ = tensor.offset;
    *slot++ = tensor.storage->bytes;
    if (!input.is_dense) std::copy(tensor.strides.begin(), tensor.strides.end(), slot);
    if (!has_layout(input, tensor))
      return refuse("{} has another layout: strides {}", input.name, tensor.strides);
    if (requires_grad(tensor) != input.requires_grad)
      return refuse("{}.requires_grad is {}", input.name, input.requires_grad ? "False" : "True");
    if (!tensor.history.node != input.is_leaf)
      return refuse("{} is {}a leaf", input.name, input.is_leaf ? "not " : "");
    if (input.grad != Input::Grad::Unread &&
        static_cast<bool>(tensor.grad) != (input.grad == Input::Grad::Present))
      return refuse("{}.grad is {}None", input.name, tensor.grad ? "not " : "");
    if (tensor.storage->failure) return refuse("{} has no values", input.name);

    Ref<Storage>& cell = call_.frame.cells[input.cell];
    if (input.shares_cell && cell.get() != tensor.storage.get())
      return refuse("{} no longer shares memory with another input", input.name);
    cell = tensor.storage;
    return true;
  }

  static bool has_layout(const Input& input, const TensorImpl& tensor) {
    if (input.is_dense) return input.order.empty() ? tensor.is_contiguous : is_dense_in(tensor, input.order);
    return !tensor.is_contiguous && order_of(tensor) == input.order &&
           is_stretched(tensor) == input.is_stretched && may_overlap(tensor) == input.may_overlap;
  }

  /// Whether each input that the call changes is alone in its memory, if it was when traced.
  bool are_apart() const {
    // No record is open, so the storages' marks are free. Records never count this high.
    static uint64_t stamp = uint64_t{1} << 63;
    ++stamp;
    SmallVector<int32_t, 8> exposed;
    const auto clash = [&](int32_t a, int32_t b) {
      const Input &first = script_.inputs[a], &second = script_.inputs[b];
      if (!first.is_changed && !second.is_changed) return false;
      return !refuse("{} shares memory with {}, and the call changes one of them", second.name, first.name);
    };
    for (int32_t index = 0; index < std::ssize(script_.inputs); ++index) {
      if (script_.inputs[index].shares_cell) continue;
      Storage& storage = *call_.inputs[index]->storage;
      if (storage.mark.record == stamp && clash(storage.mark.index, index)) return false;
      storage.mark = {stamp, index};
      if (!storage.is_exposed) continue;
      for (const int32_t earlier : exposed) {
        const Storage& other = *call_.inputs[earlier]->storage;
        const std::less<> is_before;
        if (is_before(other.data, storage.data + storage.bytes) &&
            is_before(storage.data, other.data + other.bytes) && clash(earlier, index))
          return false;
      }
      exposed.push_back(index);
    }
    return true;
  }

  bool passes_guards() const {
    const size_t end = script_.formulas.slot_count();
    const size_t failed = script_.formulas.run_part(call_.frame.slots.data(), script_.first_guard, end);
    if (failed == end || !misfit_) return failed == end;
    const auto guard = std::find_if(script_.guards.begin(), script_.guards.end(),
                                    [&](const Guard& other) { return other.slot == failed; });
    if (guard == script_.guards.end()) return refuse("a formula overflows or leaves its domain");
    misfit_->place = guard->place;
    return refuse("the guard {} failed", guard->text);
  }

  const Script& script_;
  Call& call_;
  Misfit* misfit_;
};

}  // namespace

bool bind_call(const Script& script, std::span<TensorImpl* const> arguments, IntSpan numbers, Call& call,
               Misfit* misfit) {
  run_record();  // Another thread may have left work on these tensors.
  return Binder(script, call, misfit).bind(arguments, numbers);
}

}  // namespace rushlight::jit
