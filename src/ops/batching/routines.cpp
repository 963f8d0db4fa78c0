// How a batch of matrix products, convolutions or attentions becomes one call of the same routine.
#include "graph/batching.h"
#include "graph/math.h"

namespace rushlight {
namespace {

using Rewritten = std::optional<Values>;

/// Merges the batch with the dimension that follows it.
Value folded(Value x) { return x ? regroup(x, 0, 2, {x.size(0) * x.size(1)}) : x; }
Value unfolded(Value x, Size count, Size each) { return regroup(x, 0, 1, {count, each}); }
Value swapped_last(Value x) { return x ? transpose(x, x.rank() - 2, x.rank() - 1) : x; }

// (a, b, addend), which have the same leading dimensions.
Rewritten batch_matmul(const Function& function, const Batch& inputs, const Ints&) {
  const Value a = inputs.spread(0), b = inputs.spread(1), addend = inputs.spread(2);
  if (a.size(-1).hint() == 1 && a.size(-1) == 1) {
    // Outer products, as in one sample's gradient of a weight, fuse with what uses them.
    return Values{addend ? a * b + addend : a * b};
  }
  if (a.rank() == 3 && !inputs.is_batched[1]) {
    const Value rows = call(function, {folded(a), inputs.values[1], folded(addend)})[0];
    return Values{unfolded(rows, inputs.count, a.size(1))};
  }
  // Both ways are right for any size, so the choice needs no guard.
  constexpr int64_t kFewColumns = 16;
  if (a.rank() == 3 && !inputs.is_batched[0] && b.size(2).hint() < kFewColumns) {
    const Value columns = call(
        function, {folded(swapped_last(b)), swapped_last(inputs.values[0]), folded(swapped_last(addend))})[0];
    return Values{swapped_last(unfolded(columns, inputs.count, b.size(2)))};
  }
  return call(function, {a, b, addend});
}

// (rows, weight, bias).
Rewritten batch_linear(const Function& function, const Batch& inputs, const Ints& attributes) {
  if (inputs.is_batched[1] || inputs.is_batched[2])
    return batched(inputs, [&](const Values& values) { return function.define(values, attributes); });
  const Value rows = inputs.values[0];
  return Values{unfolded(call(function, {folded(rows), inputs.values[1], inputs.values[2]}, attributes)[0],
                         inputs.count, rows.size(1))};
}

// Every input but the 0-d scale, and every result, is [batch, heads, rows, columns].
Rewritten batch_attention(const Function& function, const Batch& inputs, const Ints& attributes) {
  Values values = inputs.values;
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index] || values[index].rank() == 0) continue;
    if (values[index].rank() == 1) return std::nullopt;
    values[index] = folded(inputs.spread(index));
  }
  Values results = call(function, values, attributes);
  for (Value& result : results) result = unfolded(result, inputs.count, inputs.spread(0).size(1));
  return results;
}

// With one set of weights the samples are more images. Otherwise each sample becomes groups of its own.

Value as_groups(Value images) {
  return regroup(transpose(images, 0, 1), 1, 3, {images.size(0) * images.size(2)});
}
Value from_groups(Value images, Size count, Size channels) {
  return transpose(regroup(images, 1, 2, {count, channels}), 0, 1);
}
Ints with_more_groups(Ints geometry, Size count) {
  geometry.back() *= specialize(count);
  return geometry;
}
bool is_empty(const Batch& inputs) { return inputs.count.hint() == 0 && inputs.count == 0; }

// (images, weight, bias).
Rewritten batch_convolution(const Function& function, const Batch& inputs, const Ints& geometry) {
  const Value x = inputs.spread(0), weight = inputs.spread(1);
  if (!inputs.is_batched[1] && !inputs.is_batched[2]) {
    const Value y = call(function, {folded(x), inputs.values[1], inputs.values[2]}, geometry)[0];
    return Values{unfolded(y, inputs.count, x.size(1))};
  }
  if (is_empty(inputs)) return std::nullopt;
  const Value y = call(function, {as_groups(x), folded(weight), folded(inputs.spread(2))},
                       with_more_groups(geometry, inputs.count))[0];
  return Values{from_groups(y, inputs.count, weight.size(1))};
}

/// The last input of a gradient's call only gives the result's shape.
Value shape_only(Value x) { return zeros_like(x); }

// (gradient, weight, images).
Rewritten batch_input_gradient(const Function& function, const Batch& inputs, const Ints& geometry) {
  const Value y = inputs.spread(0), x = inputs.spread(2);
  if (!inputs.is_batched[1]) {
    const Value found = call(function, {folded(y), inputs.values[1], shape_only(folded(x))}, geometry)[0];
    return Values{unfolded(found, inputs.count, x.size(1))};
  }
  if (is_empty(inputs)) return std::nullopt;
  const Value found = call(function, {as_groups(y), folded(inputs.values[1]), shape_only(as_groups(x))},
                           with_more_groups(geometry, inputs.count))[0];
  return Values{from_groups(found, inputs.count, x.size(2))};
}

// (gradient, images, weight).
Rewritten batch_weight_gradient(const Function& function, const Batch& inputs, const Ints& geometry) {
  if (is_empty(inputs)) return std::nullopt;
  const Value weight = inputs.spread(2);
  const Value found =
      call(function, {as_groups(inputs.spread(0)), as_groups(inputs.spread(1)), shape_only(folded(weight))},
           with_more_groups(geometry, inputs.count))[0];
  return Values{unfolded(found, inputs.count, weight.size(1))};
}

[[maybe_unused]] const bool kBatchingRules[] = {
    register_batching("matmul", batch_matmul),
    register_batching("linear", batch_linear),
    register_batching("attention", batch_attention),
    register_batching("attention_backward", batch_attention),
    register_batching("conv2d", batch_convolution),
    register_batching("conv2d_input_gradient", batch_input_gradient),
    register_batching("conv2d_weight_gradient", batch_weight_gradient),
};

}  // namespace
}  // namespace rushlight
