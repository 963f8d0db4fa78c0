// Loss functions.
#include "ops/elementary.h"
#include "ops/indexing.h"
#include "ops/softmax.h"

namespace rushlight {
namespace {

using Flag = std::optional<bool>;

enum class Reduction : uint8_t { None, Sum, Mean };

/// The old flags `size_average` and `reduce` override the name, if either is given.
Reduction reduction_from(std::string_view name, Flag size_average = {}, Flag reduce = {}) {
  if (size_average || reduce)
    name = !reduce.value_or(true) ? "none" : size_average.value_or(true) ? "mean" : "sum";
  if (name == "mean") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  if (name != "none") fail(ErrorKind::Value, "reduction must be 'mean', 'sum' or 'none', not '{}'", name);
  return Reduction::None;
}

Value total(Value x) {
  const Dims dims = dim_range(0, x.rank());
  return squeeze(sum(x, dims), dims);
}

/// A mean divides by `count`, or by the number of losses if that is none.
Value reduced(Value losses, Reduction reduction, DType dtype, Value count = {}) {
  if (reduction != Reduction::None) {
    losses = reduction == Reduction::Sum ? total(losses)
                                         : total(losses) / (count ? count : number(losses.numel()));
  }
  return cast(losses, dtype);
}

// Classification.

/// Scores are [classes] or [batch, classes, ...].
int64_t class_dim(Value scores) { return scores.rank() == 1 ? 0 : 1; }

/// Checks the scores, and gives the weights in a shape that broadcasts to them.
Value class_weights(Value scores, Value weight) {
  require_floating(scores);
  if (scores.rank() == 0)
    fail(ErrorKind::Index, "input must be [classes] or [batch, classes, ...], but is 0-d");
  if (!weight) return {};
  const Size classes = scores.size(class_dim(scores));
  if (!same_shape(weight.shape(), {classes})) {
    fail("weight must have shape [{}], one for each class, but has shape {}", classes, weight.shape());
  }
  require_same_dtype(scores, "input", weight, "weight");
  return along(widen(weight), class_dim(scores), scores.rank());
}

void require_class_indices(Value scores, Value target) {
  const int64_t dim = class_dim(scores);
  Shape expected = scores.shape();
  expected.erase(expected.begin() + dim);
  if (!same_shape(target.shape(), expected)) {
    const bool batches_differ = dim == 1 && (target.rank() == 0 || target.size(0) != scores.size(0));
    fail(batches_differ ? ErrorKind::Value : ErrorKind::Runtime,
         "input {} has its classes in dimension {}, so target must have shape {}, but has shape {}{}",
         scores.shape(), dim, expected, target.shape(),
         scores.rank() > 2 ? "; if the classes are last, use input.flatten(0, -2) and target.flatten()" : "");
  }
  if (target.dtype() != DType::Int64 && target.dtype() != DType::UInt8) {
    fail("target must hold int64 classes, but is {}; convert it with .long()", target.dtype());
  }
}

/// Targets given as class numbers. Each Value keeps the class dimension, with size 1.
struct ClassTargets {
  int64_t dim;
  Value counted;  // False where the target is to be ignored.
  Value classes;  // In range, even where ignored.
  Value weight;   // Of each target's class, or none.

  ClassTargets(Value scores, Value target, Value weights, int64_t ignore_index) : dim(class_dim(scores)) {
    require_class_indices(scores, target);
    const Value given = unsqueeze(cast(target, DType::Int64), dim);
    counted = not_equal(given, ignore_index);
    classes = where(counted, given, 0);
    classes = checked(classes, in_range(classes, scores.size(dim)), ErrorKind::Index,
                      "target {0} is out of bounds for {1} classes", {scores.size(dim)});
    if (weights) weight = take_along(broadcast_to(weights, scores.shape()), dim, classes);
  }

  Value weighted(Value losses) const { return weight ? losses * weight : losses; }

  Value reduce(Value losses, Reduction reduction, DType dtype) const {
    const Value count = total(where(counted, weighted(cast(1, losses.dtype())), 0));
    return reduced(squeeze(where(counted, losses, 0), {dim}), reduction, dtype, count);
  }
};

Value nll_loss(Value input, Value target, Value weight, Flag size_average, int64_t ignore_index, Flag reduce,
               std::string_view reduction) {
  const Reduction how = reduction_from(reduction, size_average, reduce);
  const ClassTargets targets(input, target, class_weights(input, weight), ignore_index);
  return targets.reduce(targets.weighted(-widen(take_along(input, targets.dim, targets.classes))), how,
                        input.dtype());
}
RUSHLIGHT_OP("nll_loss", nll_loss,
             "input: Tensor, target: Tensor, weight: Tensor? = None, size_average: bool? = None, "
             "ignore_index: int = -100, reduce: bool? = None, reduction: str = 'mean'",
             0, "The negated log-probability of each target class.");

// (logits, classes) -> -log_softmax(logits) at the classes, then the greatest logit and the log-sum-exp of
// the logits less that. Their sum would lose the second where the first is huge.
Values define_surprise(const Values& inputs, const Ints&) {
  const Value logits = inputs[0];
  const int64_t dim = class_dim(logits);
  const Value peak = stop_gradient(reduce(ScalarOp::Max, widen(logits), {dim}));
  const Value log_sum = log(sum(exp(widen(logits) - peak), {dim}));
  return {log_sum - (widen(take_along(logits, dim, inputs[1])) - peak), peak, log_sum};
}
Value log_probabilities(Value logits, const Values& surprise) {
  return widen(logits) - surprise[1] - surprise[2];
}
Values surprise_derivative(const Backward& backward) {
  const Value logits = backward.inputs[0], probabilities = exp(log_probabilities(logits, backward.outputs));
  const Value chosen = equal(coordinates(logits.shape(), class_dim(logits)), backward.inputs[1]);
  return {backward.gradients[0] * where(chosen, probabilities - 1, probabilities), Value()};
}
constexpr Function kSurprise{"surprise", define_surprise, surprise_derivative, 2};

/// For a target that gives each class's probability.
Value soft_cross_entropy(Value input, Value target, Value weights, Reduction reduction, double smoothing) {
  const int64_t dim = class_dim(input);
  const DType dtype = result_type({input, target});
  Value shares = operand(target, dtype);
  if (smoothing > 0) shares = shares * (1 - smoothing) + smoothing / number(input.size(dim));
  if (weights) shares = shares * weights;
  return reduced(-squeeze(sum(log_softmax_over(widen(input), {dim}) * shares, {dim}), {dim}), reduction,
                 dtype);
}

Values cross_entropy(Value input, Value target, Value weight, Flag size_average, int64_t ignore_index,
                     Flag reduce, std::string_view reduction, double label_smoothing) {
  const Reduction how = reduction_from(reduction, size_average, reduce);
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    fail("label_smoothing must lie between 0 and 1, but is {}", label_smoothing);
  }
  const Value weights = class_weights(input, weight);
  if (same_shape(target.shape(), input.shape())) {
    require_floating(target, "a target with the shape of input holds probabilities; it", ErrorKind::Runtime);
    if (ignore_index >= 0) fail("ignore_index needs a target of class numbers, not of probabilities");
    const Value unused = cast(0, input.dtype());
    return {soft_cross_entropy(input, target, weights, how, label_smoothing), unused, unused};
  }
  const ClassTargets targets(input, target, weights, ignore_index);
  const Values surprise = call(kSurprise, {input, targets.classes});
  Value losses = targets.weighted(surprise[0]);
  if (label_smoothing > 0) {
    const Value all = log_probabilities(input, surprise);
    losses = (1 - label_smoothing) * losses -
             label_smoothing * mean_over(weights ? all * weights : all, {targets.dim});
  }
  return {targets.reduce(losses, how, input.dtype()), surprise[1], surprise[2]};
}
RUSHLIGHT_OP(
    "cross_entropy", cross_entropy,
    "input: Tensor, target: Tensor, weight: Tensor? = None, size_average: bool? = None, "
    "ignore_index: int = -100, reduce: bool? = None, reduction: str = 'mean', label_smoothing: float = 0.0 "
    "-> loss | peak, log_sum",
    0, "nll_loss of log_softmax(input). The target holds class numbers, or probabilities.");

// Two classes.

void require_binary_operands(Value input, Value target) {
  if (!same_shape(input.shape(), target.shape())) {
    fail(ErrorKind::Value, "target {} must have the shape of input {}", target.shape(), input.shape());
  }
  require_floating(input);
}

Value with_weight(Value losses, Value weight) {
  return weight ? losses * broadcast_to(cast(weight, losses.dtype()), losses.shape()) : losses;
}

// (probabilities, targets). Logarithms stop at -100 and the slope's divisor at 1e-12, so both stay finite.
Values define_binary_surprise(const Values& inputs, const Ints&) {
  const Value p = inputs[0], target = inputs[1];
  return {(target - 1) * maximum(log1p(-p), -100) - target * maximum(log(p), -100)};
}
Values binary_surprise_derivative(const Backward& backward) {
  const Value p = backward.inputs[0], target = backward.inputs[1], gradient = backward.gradients[0];
  return {gradient * (p - target) / maximum((1 - p) * p, 1e-12F), gradient * (log1p(-p) - log(p))};
}
constexpr Function kBinarySurprise{"binary_surprise", define_binary_surprise, binary_surprise_derivative};

Value binary_cross_entropy(Value input, Value target, Value weight, Flag size_average, Flag reduce,
                           std::string_view reduction) {
  const Reduction how = reduction_from(reduction, size_average, reduce);
  require_binary_operands(input, target);
  require_same_dtype(input, "input", target, "target");
  const auto probability = [](Value x, const char* message) {
    return checked(widen(x), (x >= 0) & (x <= 1), ErrorKind::Runtime, message);
  };
  const Value p =
      probability(input, "input {0} is not between 0 and 1; for logits use binary_cross_entropy_with_logits");
  const Value losses =
      call(kBinarySurprise, {p, probability(target, "target {0} is not between 0 and 1")})[0];
  return reduced(with_weight(losses, weight), how, input.dtype());
}
RUSHLIGHT_OP("binary_cross_entropy", binary_cross_entropy,
             "input: Tensor, target: Tensor, weight: Tensor? = None, size_average: bool? = None, "
             "reduce: bool? = None, reduction: str = 'mean'",
             0, "The cross entropy between probabilities of two classes.");

Value binary_cross_entropy_with_logits(Value input, Value target, Value weight, Flag size_average,
                                       Flag reduce, std::string_view reduction, Value pos_weight) {
  const Reduction how = reduction_from(reduction, size_average, reduce);
  require_binary_operands(input, target);
  require_floating(target, "target", ErrorKind::Runtime);
  const DType dtype = result_type({input, target});
  const Value x = operand(input, dtype), y = operand(target, dtype);
  Value log_p = log_sigmoid(x);
  if (pos_weight) log_p = log_p * (with_weight(y, operand(pos_weight, dtype) - 1) + 1);
  return reduced(with_weight((1 - y) * x - log_p, weight), how, target.dtype());
}
RUSHLIGHT_OP("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits,
             "input: Tensor, target: Tensor, weight: Tensor? = None, size_average: bool? = None, "
             "reduce: bool? = None, reduction: str = 'mean', pos_weight: Tensor? = None",
             0, "binary_cross_entropy of sigmoid(input), without overflow.");

Value kl_div(Value input, Value target, Flag size_average, Flag reduce, std::string_view reduction,
             bool log_target) {
  require_floating(input, "input", ErrorKind::Runtime);
  require_floating(target, "target", ErrorKind::Runtime);
  const bool per_sample = reduction == "batchmean" && !size_average && !reduce;
  const Reduction how = per_sample ? Reduction::Mean : reduction_from(reduction, size_average, reduce);
  const DType dtype = result_type({input, target});
  const Value x = operand(input, dtype), y = operand(target, dtype);
  const Value losses = log_target ? exp(y) * (y - x) : y * log(where(equal(y, 0), 1, y)) - y * x;
  return reduced(losses, how, dtype, per_sample ? number(with_rank(input, 1).size(0)) : Value());
}
RUSHLIGHT_OP("kl_div", kl_div,
             "input: Tensor, target: Tensor, size_average: bool? = None, reduce: bool? = None, "
             "reduction: str = 'mean', log_target: bool = False",
             0, "The Kullback-Leibler divergence of target from the log-probabilities in input.");

// Regression.

void require_weight_for_each(Value input, Value weight) {
  if (weight && !same_shape(weight.shape(), input.shape())) {
    fail(ErrorKind::Value, "weight {} must have the shape of input {}", weight.shape(), input.shape());
  }
}

/// The loss whose value for an error is `penalty(error)`.
template <class Penalty>
Value regression(Value input, Value target, Value weight, Reduction reduction, Penalty penalty) {
  const DType dtype = result_type({input, target});
  const Value error = operand(input, dtype) - operand(target, dtype);
  require_floating(error);
  require_weight_for_each(input, weight);
  return reduced(with_weight(penalty(error), weight), reduction, dtype,
                 weight ? total(widen(weight)) : Value());
}

Value mse_loss(Value input, Value target, Flag size_average, Flag reduce, std::string_view reduction,
               Value weight) {
  return regression(input, target, weight, reduction_from(reduction, size_average, reduce),
                    [](Value error) { return error * error; });
}
Value l1_loss(Value input, Value target, Flag size_average, Flag reduce, std::string_view reduction,
              Value weight) {
  return regression(input, target, weight, reduction_from(reduction, size_average, reduce),
                    [](Value error) { return abs(error); });
}
constexpr const char* kRegression =
    "input: Tensor, target: Tensor, size_average: bool? = None, reduce: bool? = None, reduction: str = "
    "'mean', "
    "weight: Tensor? = None";
RUSHLIGHT_OP("mse_loss", mse_loss, kRegression, 0, "The squared error.");
RUSHLIGHT_OP("l1_loss", l1_loss, kRegression, 0, "The absolute error.");

/// The floor does not stop the gradient.
Value floored_variance(Value var, Value eps) {
  const Value valid = checked(var, ~(var < 0), ErrorKind::Value, "var must not be negative, but holds {0}");
  return where(valid < eps, cast(eps, var.dtype()) + (valid - stop_gradient(valid)), valid);
}
RUSHLIGHT_OP("_floored_variance", floored_variance, "var: Tensor, eps: Number", 0, "var, but at least eps.");

/// |error| - width / 2, rounded to a parabola within `width` of zero.
Value rounded_magnitude(Value error, double width) {
  const Value size = abs(error);
  return width == 0 ? size : where(size < width, error * error * (0.5 / width), size - 0.5 * width);
}

Value smooth_l1_loss(Value input, Value target, Flag size_average, Flag reduce, std::string_view reduction,
                     double beta) {
  if (!(beta >= 0)) fail("beta must not be negative, but is {}", beta);
  return regression(input, target, {}, reduction_from(reduction, size_average, reduce),
                    [&](Value error) { return rounded_magnitude(error, beta); });
}
RUSHLIGHT_OP("smooth_l1_loss", smooth_l1_loss,
             "input: Tensor, target: Tensor, size_average: bool? = None, reduce: bool? = None, "
             "reduction: str = 'mean', beta: float = 1.0",
             0, "The absolute error, rounded to a parabola within beta of zero.");

Value huber_loss(Value input, Value target, std::string_view reduction, double delta, Value weight) {
  if (!(delta > 0)) fail("delta must be positive, but is {}", delta);
  require_weight_for_each(input, weight);
  return regression(input, target, {}, reduction_from(reduction), [&](Value error) {
    return with_weight(delta * rounded_magnitude(error, delta), weight);
  });
}
RUSHLIGHT_OP(
    "huber_loss", huber_loss,
    "input: Tensor, target: Tensor, reduction: str = 'mean', delta: float = 1.0, weight: Tensor? = None", 0,
    "Half the squared error up to delta, and linear beyond.");

}  // namespace
}  // namespace rushlight
