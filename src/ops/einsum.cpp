// Einstein summation, as matrix products from left to right.
#include "ops/matmul.h"

namespace rushlight {
namespace {

// A label is a letter's code, or -1, -2, ... for the dimensions of an ellipsis, counted from its end.
using Subscripts = Ints;

bool holds(const Subscripts& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

/// The labels of `from` that `other` holds, or that it does not.
Subscripts filtered(const Subscripts& from, const Subscripts& other, bool held) {
  Subscripts result;
  for (const int64_t label : from) {
    if (holds(other, label) == held) result.push_back(label);
  }
  return result;
}

Subscripts joined(Subscripts first, const Subscripts& second) {
  first.append(second);
  return first;
}

/// A Value whose dimensions have distinct labels.
struct Term {
  Value value;
  Subscripts labels;

  Dims dims_of(const Subscripts& wanted) const {
    Dims dims;
    for (const int64_t label : wanted)
      dims.push_back(std::find(labels.begin(), labels.end(), label) - labels.begin());
    return dims;
  }
  Shape sizes(const Subscripts& wanted) const {
    Shape shape;
    for (const int64_t dim : dims_of(wanted)) shape.push_back(value.size(dim));
    return shape;
  }
  Value ordered(const Subscripts& order) const { return permute(value, dims_of(order)); }

  Term summed_except(const Subscripts& kept) const {
    const Dims dims = dims_of(filtered(labels, kept, false));
    return {squeeze(sum(value, dims), dims), filtered(labels, kept, true)};
  }
};

/// `text` as labels, where an ellipsis stands for `hidden` dimensions.
Subscripts parse_labels(std::string_view text, int64_t hidden) {
  Subscripts labels;
  const size_t ellipsis = text.find("...");
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (at == ellipsis) {
      labels.append(dim_range(-hidden, 0));
      at += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else if (letter != ' ') {
      fail("subscripts may hold only letters and one '...', but got '{}'", text);
    }
  }
  return labels;
}

/// A label that repeats takes the diagonal.
Term labelled(Value operand, const Subscripts& labels) {
  Term term{operand, {}};
  Shape shape;
  for (int64_t dim = 0; dim < operand.rank(); ++dim) {
    if (!holds(term.labels, labels[dim])) {
      term.labels.push_back(labels[dim]);
      shape.push_back(operand.size(dim));
    } else if (shape[term.dims_of({labels[dim]})[0]] != operand.size(dim)) {
      fail("'{}' names dimensions of different sizes in {}", static_cast<char>(labels[dim]), operand.shape());
    }
  }
  if (term.labels.size() == labels.size()) return term;
  Dims map = term.dims_of(labels);
  map[0] = by_index(0);
  term.value = gather(operand, {coordinates(shape, 0)}, map);
  return term;
}

/// The product, summed over the labels that are not `needed`.
Term contract(Term left, Term right, const Subscripts& needed) {
  left = left.summed_except(joined(needed, right.labels));
  right = right.summed_except(joined(needed, left.labels));
  const Subscripts shared = filtered(left.labels, right.labels, true);
  const Subscripts batch = filtered(shared, needed, true), inner = filtered(shared, needed, false);
  const Subscripts rows = filtered(left.labels, shared, false),
                   columns = filtered(right.labels, shared, false);
  const Shape batch_sizes = broadcast_shapes(left.sizes(batch), right.sizes(batch));
  const Shape inner_sizes = broadcast_shapes(left.sizes(inner), right.sizes(inner));
  const int64_t first = std::ssize(batch);

  // As [batch..., own, inner], each of the last two merged into one dimension.
  const auto as_matrices = [&](const Term& term, const Subscripts& own) {
    Shape shape = batch_sizes;
    shape.append(term.sizes(own));
    shape.append(inner_sizes);
    const Value x = broadcast_to(term.ordered(joined(joined(batch, own), inner)), shape);
    return merge_dims(merge_dims(x, first + std::ssize(own), x.rank()), first, first + std::ssize(own));
  };
  const Value a = as_matrices(left, rows), b = transposed(as_matrices(right, columns));
  const Value product = inner.empty() ? a * b : matrix_product(a, b);
  return {regroup(regroup(product, first + 1, first + 2, right.sizes(columns)), first, first + 1,
                  left.sizes(rows)),
          joined(joined(batch, rows), columns)};
}

/// With no `->`, the result has the ellipsis and then, in alphabetical order, the letters that occur once.
Subscripts implied_result(const Subscripts& all, int64_t hidden) {
  Subscripts result = dim_range(-hidden, 0);
  for (int64_t letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(all.begin(), all.end(), letter) == 1) result.push_back(letter);
  }
  return result;
}

Value einsum(std::string_view equation, const Values& operands) {
  const size_t arrow = equation.find("->");
  std::string_view inputs = equation.substr(0, arrow);
  if (std::count(inputs.begin(), inputs.end(), ',') + 1 != std::ssize(operands)) {
    fail("'{}' does not describe {} operands", equation, operands.size());
  }
  SmallVector<Term, 3> terms;
  Subscripts all;
  int64_t widest_ellipsis = 0;
  for (const Value operand : operands) {
    require_same_dtype(operands[0], "the first operand", operand, "another");
    require_not_bool(operand);
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const int64_t hidden = operand.rank() - std::ssize(parse_labels(text, 0));
    const Subscripts labels = parse_labels(text, hidden);
    if (std::ssize(labels) != operand.rank())
      fail("'{}' does not fit an operand of shape {}", text, operand.shape());
    widest_ellipsis = std::max(widest_ellipsis, hidden);
    all.append(labels);
    terms.push_back(labelled(widen(operand), labels));
  }

  const Subscripts result = arrow == std::string_view::npos
                                ? implied_result(all, widest_ellipsis)
                                : parse_labels(equation.substr(arrow + 2), widest_ellipsis);
  for (const int64_t label : result) {
    if (holds(all, label) && std::count(result.begin(), result.end(), label) == 1) continue;
    fail("'{}' must occur in an operand, and only once in the result of '{}'", static_cast<char>(label),
         equation);
  }

  Term total = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Subscripts needed = result;
    for (size_t later = next + 1; later < terms.size(); ++later) needed.append(terms[later].labels);
    total = contract(total, terms[next], needed);
    if (total.value.rank() > kMaxRank) fail("'{}' needs more than {} dimensions at once", equation, kMaxRank);
  }
  return cast(total.summed_except(result).ordered(result), operands[0].dtype());
}
RUSHLIGHT_OP("_einsum", einsum, "equation: str, operands: Tensors", 0,
             "Multiplies the operands and sums over the labels that the result lacks.");

}  // namespace
}  // namespace rushlight
