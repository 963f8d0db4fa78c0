// Operators, views and writes with their effect on the tape.
#pragma once

#include "autograd/history.h"
#include "tensor/binding.h"
#include "tensor/record.h"

namespace rushlight {

/// Binds and runs any operator. If `in_place`, the result is written to the first argument, and returned.
Tensors dispatch(const Operator& op, bool in_place, std::span<const Argument> positional,
                 std::span<const Keyword> keywords, const Overload** chosen = nullptr);

/// Runs a signature and gives its visible results.
Tensors apply_operator(Signature& signature, const Operands& operands);

/// `destination.copy_(source)`, where the source is a tensor or a number.
void assign(const Tensor& destination, const Argument& source, bool waits = true);
/// Throws unless autograd allows a write to this tensor now.
void check_writable(TensorImpl& destination, bool value_requires_grad);
/// Notes on the tape that `destination` now holds a value with this history.
void note_write(TensorImpl& destination, const Edge& value);

/// `step` must be valid for `source`. A reshape copies if it must.
Tensor apply_view(const Tensor& source, const ViewStep& step);
/// The tensor itself if it is row-major, else such a copy.
Tensor made_contiguous(const Tensor& source);
/// Consecutive slices that cover `dim`, with one node on the tape.
Tensors apply_split(const Tensor& source, int64_t dim, const SizeList& lengths);

/// `source` itself if it has that dtype.
Tensor converted(const Tensor& source, DType dtype);
/// A dense copy. `order` lists its dimensions from outermost to innermost; empty is row-major.
Tensor copy_in_order(const Tensor& source, const Ints& order = {});
Tensor make_filled(const SizeList& sizes, const Argument& value, DType dtype, Device* device);
/// Makes `tensor` show the memory of `source`, keeping its place on the tape.
void set_data(TensorImpl& tensor, const Tensor& source);

}  // namespace rushlight
