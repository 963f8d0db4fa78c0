#pragma once

#include <memory>

#include "graph/graph.h"

namespace rushlight {

/// What the compiler is given: a graph, and where its inputs and outputs lie in memory.
struct Program {
  static constexpr int32_t kFresh = -1;

  struct Input {
    DType dtype;
    Shape shape;
    Shape strides;
    bool is_contiguous = true;
  };
  struct Output {
    Value value;
    /// The input that it replaces, whose elements must be distinct; the value is then an `alias`.
    int32_t destination = kFresh;
    /// For fresh memory, the dimensions from outermost to innermost; empty for row-major.
    Dims order;
  };
  /// One call that the program was traced from, and how much had been made once it was.
  struct Source {
    size_t word_end, tensor_end, symbol_end, guard_end;
  };

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Input> inputs;  // By the index of their Input nodes.
  std::vector<Output> outputs;

  // For diagnostics only; they may be empty.
  std::vector<Source> sources;
  std::vector<Value> tensors;    // What those calls took and gave, by number.
  std::vector<int32_t> origins;  // For each node, its source.
};

/// The strides of a dense layout. `order` lists dimensions from outermost to innermost; empty is row-major.
inline Shape dense_strides(ShapeSpan shape, const Dims& order = {}) {
  Shape strides(shape.size());
  Size step = 1;
  for (size_t index = shape.size(); index-- > 0;) {
    const size_t dim = order.empty() ? index : order[index];
    strides[dim] = step;
    if (index > 0) step = resolve(step * shape[dim]);
  }
  return strides;
}

}  // namespace rushlight
