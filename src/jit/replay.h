// One call of a script: its guards, its steps, and its results.
#pragma once

#include "jit/script.h"

namespace rushlight::jit {

struct Call {
  Frame frame;
  SmallVector<Tensor, 6> inputs;
};

/// Why a script does not fit a call.
struct Misfit {
  std::string reason, place;
};

/// Checks every guard, and if all hold makes the call ready to run. `numbers` are ints or the bits of floats.
bool bind_call(const Script& script, std::span<TensorImpl* const> arguments, IntSpan numbers, Call& call,
               Misfit* misfit = nullptr);

void run_steps(const Script& script, Block& steps, Frame& frame);

/// Makes the call's assignments, and gives its results, on the tape if they need gradients.
Tensors finish_call(const std::shared_ptr<Script>& script, Call& call);

/// Puts the results that need gradients on the tape.
void attach_derivative(const std::shared_ptr<Script>& script, const Call& call, const Tensors& results);

/// What a call would do, found without changing anything.
struct Rehearsal {
  Tensors results;
  std::vector<std::pair<Tensor, Tensor>> values, gradients;  // An input, and what it would then have.
};

Rehearsal rehearse(Script& script, Call& call);

Ref<Storage> copy_of(Storage& storage);
/// An element as a slot holds it.
int64_t slot_value_at(Storage& storage, int64_t position, DType dtype);

}  // namespace rushlight::jit
