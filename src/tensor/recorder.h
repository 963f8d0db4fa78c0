// Every operator, view and write goes through here, knowing nothing of gradients. Under `compile` the record
// grows until a value is needed; in eager mode it runs after each operator.
#pragma once

#include "rushlight/compile.h"
#include "tensor/record.h"

namespace rushlight {

/// Whether this thread is inside a compiled call.
bool is_compiling();

/// Starts a compiled call; a nested one joins the outer record. Pass the result to `end_compiling`.
CompileOptions begin_compiling(const CompileOptions& options);
/// Ends it, and runs the record if it was the outermost. Throws what a check on data raises.
void end_compiling(const CompileOptions& outer);

/// Calls `body` as a compiled call. The record also runs if it throws.
template <class Body>
void run_compiled(const CompileOptions& options, const Body& body) {
  const CompileOptions outer = begin_compiling(options);
  try {
    body();
  } catch (...) {
    // A check that fails here was recorded before the exception, so it takes its place.
    end_compiling(outer);
    throw;
  }
  end_compiling(outer);
}

/// Makes sure that `tensors` can all join the open record, running it first if not.
void admit_to_record(std::span<TensorImpl* const> tensors);
/// Records a call, for which `specialize` gave `slots` and `symbolic_shapes` gave `shapes`, and gives its
/// results, which are pending. Follow it with `finish_step`.
Tensors record_operator(const Signature& signature, const Operands& operands,
                        const Specialization& specialization, const Slots& slots,
                        std::span<const Shape> shapes = {});
/// Records that `destination` takes the elements of `value`, which has its sizes and dtype and another
/// storage. Follow it with `finish_step`.
void record_write(const Tensor& destination, const Tensor& value);
/// Runs the record unless it may go on growing.
void finish_step();

/// Runs the open record, whichever thread it belongs to.
void run_record();

/// The view of `source` that `step` describes; no tensor for a reshape that needs a copy.
Tensor record_view(const Tensor& source, const ViewStep& step);
/// A contiguous copy of `source` in a shape that no view has. Follow it with `finish_step`.
Tensor record_reshaped_copy(const Tensor& source, const ViewStep& step);
/// Another tensor with the same elements in the same memory, and no history.
Tensor make_twin(const Tensor& source);

/// Whether the open record has yet to compute or write to the tensor's storage.
bool is_pending(const Tensor& tensor);
/// A symbol for the next size that the open record reads, unless it cannot read another; then it has run.
std::optional<Size> add_late_size();
/// A break that `fullgraph` allows, because no Python code of the user's sees the value.
void run_for_library(const char* reason);
/// Runs the record if that could raise an error about data.
void run_pending_checks();
/// Call before a tensor takes other data. If a check fails, it then has the values that eager mode leaves.
void prepare_to_replace(const TensorImpl& tensor, const Storage& replacement);
/// Runs the record if it has sizes to read. Give a `reason` if it is the user's code that asks.
void wait_for_sizes(const char* reason = nullptr);

/// The start of a tensor's storage, with all recorded work on it done. Under `compile` that may be a break,
/// which `reason` explains.
const std::byte* settled_storage(const Tensor& tensor, const char* reason);
/// The same, but it must be on the host.
const std::byte* readable_storage(const Tensor& tensor, const char* reason);
/// The tensor's first element, for code that may then read or write it at any time.
std::byte* expose(const Tensor& tensor, const char* reason);

}  // namespace rushlight
