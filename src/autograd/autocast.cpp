#include "autograd/autocast.h"

#include "autograd/dispatch.h"

namespace rushlight {
namespace {

// PyTorch's choices for the CPU, by the names that messages show. Joining operators promote by themselves.
constexpr std::string_view kInLowPrecision[] = {"addbmm",
                                                "addmm",
                                                "attention_with_dropout",
                                                "baddbmm",
                                                "bmm",
                                                "conv1d",
                                                "conv2d",
                                                "conv3d",
                                                "conv_transpose1d",
                                                "conv_transpose2d",
                                                "conv_transpose3d",
                                                "linear",
                                                "matmul",
                                                "mm",
                                                "prelu",
                                                "scaled_dot_product_attention",
                                                "tensordot"};
constexpr std::string_view kInFloat32[] = {"adaptive_avg_pool3d",
                                           "adaptive_max_pool3d",
                                           "avg_pool3d",
                                           "binary_cross_entropy",
                                           "binary_cross_entropy_with_logits",
                                           "cdist",
                                           "cosine_embedding_loss",
                                           "cross_entropy",
                                           "ctc_loss",
                                           "grid_sample",
                                           "hinge_embedding_loss",
                                           "huber_loss",
                                           "kl_div",
                                           "l1_loss",
                                           "margin_ranking_loss",
                                           "max_pool3d",
                                           "max_unpool2d",
                                           "max_unpool3d",
                                           "mse_loss",
                                           "multi_margin_loss",
                                           "multilabel_margin_loss",
                                           "nanquantile",
                                           "nll_loss",
                                           "poisson_nll_loss",
                                           "prod",
                                           "quantile",
                                           "smooth_l1_loss",
                                           "soft_margin_loss",
                                           "trace",
                                           "triplet_margin_loss"};

// On a GPU it adds these to the first list, and has another second.
constexpr std::string_view kInLowPrecisionOnGpu[] = {"addmv", "addr", "einsum", "mv"};
constexpr std::string_view kInFloat32OnGpu[] = {"acos",
                                                "asin",
                                                "binary_cross_entropy_with_logits",
                                                "cdist",
                                                "cosh",
                                                "cosine_embedding_loss",
                                                "cosine_similarity",
                                                "cross_entropy",
                                                "ctc_loss",
                                                "cumprod",
                                                "cumsum",
                                                "dist",
                                                "erfinv",
                                                "exp",
                                                "expm1",
                                                "group_norm",
                                                "hinge_embedding_loss",
                                                "huber_loss",
                                                "kl_div",
                                                "l1_loss",
                                                "layer_norm",
                                                "linalg_vector_norm",
                                                "log",
                                                "log10",
                                                "log1p",
                                                "log2",
                                                "log_softmax",
                                                "logsumexp",
                                                "margin_ranking_loss",
                                                "mse_loss",
                                                "multi_margin_loss",
                                                "multilabel_margin_loss",
                                                "nll_loss",
                                                "norm",
                                                "poisson_nll_loss",
                                                "pow",
                                                "prod",
                                                "reciprocal",
                                                "renorm",
                                                "rsqrt",
                                                "sinh",
                                                "smooth_l1_loss",
                                                "soft_margin_loss",
                                                "softmax",
                                                "softplus",
                                                "sum",
                                                "tan",
                                                "triplet_margin_loss"};
// These take the widest of their arguments' dtypes.
constexpr std::string_view kPromotingOnGpu[] = {"cross", "dot", "grid_sample", "index_put", "scatter_add"};

/// Whether an einsum sums over a label that two operands share, which makes it a matrix product.
bool contracts(std::string_view equation) {
  const size_t arrow = equation.find("->");
  const std::string_view operands = equation.substr(0, arrow);
  for (size_t place = 0; place < operands.size(); ++place) {
    const char label = operands[place];
    const bool is_kept =
        arrow != std::string_view::npos && equation.find(label, arrow) != std::string_view::npos;
    if (std::isalpha(static_cast<unsigned char>(label)) != 0 && !is_kept &&
        operands.find(label, operands.find(',', place)) != std::string_view::npos)
      return true;
  }
  return false;
}

std::optional<DType> autocast_dtype_of(const Operator& op, std::span<const Argument> positional,
                                       std::span<const Keyword> keywords, DeviceKind kind) {
  const AutocastState::Setting& setting = autocast.settings[static_cast<int>(kind)];
  if (!setting.is_enabled) return std::nullopt;
  const std::string_view name = op.shown_name();
  const auto is_among = [&](std::span<const std::string_view> names) {
    return std::binary_search(names.begin(), names.end(), name);
  };
  if (is_among(kInLowPrecision) || (name == "einsum" && !positional.empty() && contracts(positional[0].text)))
    return setting.dtype;
  const auto is_wide = [](const Argument& each) {
    return each.tensor && each.tensor->dtype == DType::Float32;
  };
  if (kind != DeviceKind::Cpu) {
    if (is_among(kInLowPrecisionOnGpu)) return setting.dtype;
    const bool promotes = is_among(kPromotingOnGpu) && std::ranges::any_of(positional, is_wide);
    return is_among(kInFloat32OnGpu) || promotes ? std::optional(DType::Float32) : std::nullopt;
  }
  const auto mirrors = [](const Argument& mode) {
    return mode.text == "reflect" || mode.text == "replicate";
  };
  const bool is_mirrored_pad = name == "pad" && (std::ranges::any_of(positional, mirrors) ||
                                                 std::ranges::any_of(keywords, mirrors, &Keyword::value));
  const bool promotes = name == "index_copy" && std::ranges::any_of(positional, is_wide);
  return is_among(kInFloat32) || is_mirrored_pad || promotes ? std::optional(DType::Float32) : std::nullopt;
}

DeviceKind kind_among(std::span<const Argument> positional, std::span<const Keyword> keywords) {
  DeviceKind kind = DeviceKind::Cpu;
  const auto note = [&](const Argument& argument) {
    const Tensor& tensor = argument.tensors.empty() ? argument.tensor : argument.tensors[0];
    if (tensor && tensor->storage->device) kind = tensor->storage->device->kind;
  };
  std::ranges::for_each(positional, note);
  std::ranges::for_each(keywords, note, &Keyword::value);
  return kind;
}

void convert_for_autocast(Argument& argument, DType dtype) {
  const auto convert = [&](Tensor& tensor) {
    if (tensor && is_floating(tensor->dtype) && tensor->dtype != DType::Float64)
      tensor = converted(tensor, dtype);
  };
  convert(argument.tensor);
  std::ranges::for_each(argument.tensors, convert);
}

}  // namespace

std::optional<Tensors> dispatch_with_autocast(const Operator& op, std::span<const Argument> positional,
                                              std::span<const Keyword> keywords, const Overload** chosen) {
  static_assert(std::ranges::is_sorted(kInLowPrecision) && std::ranges::is_sorted(kInFloat32) &&
                std::ranges::is_sorted(kInLowPrecisionOnGpu) && std::ranges::is_sorted(kInFloat32OnGpu) &&
                std::ranges::is_sorted(kPromotingOnGpu));
  const std::optional<DType> dtype =
      autocast_dtype_of(op, positional, keywords, kind_among(positional, keywords));
  const auto is_out = [](const Keyword& keyword) { return keyword.name == "out" && keyword.value.tensor; };
  if (!dtype || std::ranges::any_of(keywords, is_out)) return std::nullopt;

  struct Pause {
    ~Pause() { autocast.is_any_enabled = true; }
  } const pause;
  autocast.is_any_enabled = false;
  std::vector<Argument> arguments(positional.begin(), positional.end());
  std::vector<Keyword> named(keywords.begin(), keywords.end());
  for (Argument& argument : arguments) convert_for_autocast(argument, *dtype);
  for (Keyword& keyword : named) convert_for_autocast(keyword.value, *dtype);
  return dispatch(op, false, arguments, named, chosen);
}

}  // namespace rushlight
