// The graph as bytes. An integer is a zigzag varint, a list or text is its length and its items, a choice is
// its word as text, and a structure is its fields in order.
#pragma once

#include "io/contents.h"

namespace rushlight::io {

std::string encode_graph(Contents contents);
/// Throws BadFile, in time and memory that the length of `bytes` bounds.
Contents decode_graph(std::string_view bytes);

}  // namespace rushlight::io
