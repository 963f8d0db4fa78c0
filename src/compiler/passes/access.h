// How views act on accesses, and so on whole expressions.
#pragma once

#include "compiler/passes/schedule.h"

namespace rushlight {

/// `access`, which is in the coordinates of `view`'s input, in those of `view`. Nothing if the view merges
/// dimensions that do not provably lie together; with `may_guard`, that do not lie together in this call.
std::optional<Access> access_through(Value view, const Access& access, bool may_guard = false);

/// The same for every access of an expression; null if any fails.
const Term* term_through(Value view, const Term* term, TermPool& pool);

/// For a Reshape that only merges dimensions, the axes of its input that make up `axes` of its result.
std::optional<uint32_t> axes_before_merge(Value reshape, uint32_t axes);

/// The axes of a region along which two points may name the same element.
uint32_t overlapping_axes(Value region);

}  // namespace rushlight
