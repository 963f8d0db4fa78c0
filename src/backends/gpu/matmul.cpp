// Batches of matrix products, on a vendor's library where that is present and suits them.
#include <array>
#include <optional>

#include "backends/gpu/product.h"
#include "backends/gpu/routines.h"

namespace rushlight::gpu {
namespace {

/// The result, a, b and the addend.
using Matrices = std::array<Operand, 4>;

/// Leaves as few leading dimensions as it can, moving them into the rows where b is shared.
void merge_batch(Matrices& all) {
  const auto remove = [&](int64_t dim) {
    for (Operand& each : all) each = each.select(dim, 0);
  };
  for (int64_t dim = all[0].rank() - 2; dim-- > 0;) {
    const int64_t size = all[0].sizes[dim];
    const bool is_into_rows = dim + 3 == all[0].rank();
    const auto continues = [&](const Operand& each) {
      if (is_into_rows && &each == &all[2]) return each.strides[dim] == 0;
      return each.sizes[dim + 1] == 1 || each.strides[dim] == each.strides[dim + 1] * each.sizes[dim + 1];
    };
    if (size != 1 && !std::ranges::all_of(all, continues)) continue;
    for (Operand& each : all) {
      if (size == 1 || (is_into_rows && &each == &all[2])) continue;
      if (each.sizes[dim + 1] == 1) each.strides[dim + 1] = each.strides[dim];
      each.sizes[dim + 1] *= size;
    }
    remove(dim);
  }
}

/// A row-major matrix is the column-major one of its transpose.
std::optional<Gemm::Matrix> for_library(const Operand& matrices) {
  const IntSpan sizes = IntSpan(matrices.sizes).last(2), strides = IntSpan(matrices.strides).last(2);
  const int64_t batch_stride = matrices.rank() > 2 ? matrices.strides[0] : 0;
  for (const int along : {1, 0}) {
    const int64_t leading = sizes[1 - along] == 1 ? sizes[along] : strides[1 - along];
    if ((strides[along] == 1 || sizes[along] == 1) && leading >= sizes[along] && leading <= INT32_MAX &&
        batch_stride >= 0)
      return Gemm::Matrix{1 - along, leading, batch_stride};
  }
  return std::nullopt;
}

bool add_library_product(Recipe& recipe, const Matrices& all, bool adds) {
  const auto& [c, a, b, addend] = all;
  const int64_t rank = c.rank(), depth = a.sizes.back(), rows = c.sizes[rank - 2];
  // With a few rows, our own kernel reads the weights as quickly, and adds the bias in the same launch.
  constexpr int64_t kFewestRows = 3;
  if (rank > 3 || a.dtype != b.dtype || depth == 0 || rows < kFewestRows ||
      std::max({depth, rows, c.sizes[0], c.sizes.back()}) > INT32_MAX)
    return false;
  const auto first = for_library(b), second = for_library(a), result = for_library(c);
  if (!first || !second || !result || result->is_transposed != 0 || !recipe.choices.has_gemm(a.dtype))
    return false;
  if (adds) add_copy(recipe, c, addend);
  recipe.launch({static_cast<int64_t>(a.dtype), adds, c.sizes.back(), rows, depth, rank > 2 ? c.sizes[0] : 1,
                 *first, *second, *result},
                b.at, a.at, c.at);
  return true;
}

void add_own_product(Recipe& recipe, Matrices all, bool adds) {
  for (Operand& each : all) {
    while (each.rank() < 4) {
      each.sizes.insert(each.sizes.begin(), 1);
      each.strides.insert(each.strides.begin(), 0);
    }
  }
  const auto& [c, a, b, addend] = all;
  const bool a_is_deep = std::abs(a.strides[3]) <= std::abs(a.strides[2]) || a.sizes[2] == 1;
  const bool b_is_deep = std::abs(b.strides[2]) < std::abs(b.strides[3]) || b.sizes[3] == 1;
  const auto widened = [&](const Operand& factor, const char* element) {
    return "value = " + compute_text(ScalarOp::Cast, c.dtype, factor.dtype, element) + ";";
  };
  Product product{
      .title = "matmul",
      .items = c.sizes[0] * c.sizes[1],
      .rows = c.sizes[2],
      .columns = c.sizes[3],
      .depth = a.sizes[3],
      .setup = "const idx outer = DIVIDE(item, inners), inner = item - outer * inners;",
      .left = widened(a, "a[outer * a_0 + inner * a_1 + row * a_2 + k * a_3]"),
      .right = widened(b, "b[outer * b_0 + inner * b_1 + k * b_2 + column * b_3]"),
      .place = "outer * c_0 + inner * c_1 + row * c_2 + column",
      .addend =
          "(adds ? addend[outer * addend_0 + inner * addend_1 + row * addend_2 + column * addend_3] : 0)",
      .left_is_deep = "a_is_deep",
      .right_is_deep = "b_is_deep",
      .runs_deep = c.sizes[2] > c.sizes[3] ? a_is_deep : b_is_deep};
  Arguments& arguments = product.arguments;
  arguments.strided("a", a);
  arguments.strided("b", b);
  arguments.strided("addend", addend);
  for (int64_t dim = 0; dim < 3; ++dim) arguments.integer({"c", dim}, c.strides[dim]);
  arguments.divisor("inners", c.sizes[1]);
  arguments.integer("adds", adds ? 1 : 0);
  arguments.integer("a_is_deep", a_is_deep ? 1 : 0);
  arguments.integer("b_is_deep", b_is_deep ? 1 : 0);
  add_product(recipe, std::move(product), c);
}

}  // namespace

void add_matmul(Recipe& recipe, const Operand& c, const Operand& a, const Operand& b, const Operand* addend) {
  if (c.count() == 0) return;
  Matrices all{c, a, b, addend ? *addend : Operand{a.at, c.dtype, c.sizes, Ints(c.sizes.size(), 0)}};
  merge_batch(all);
  if (add_library_product(recipe, all, addend != nullptr)) return;
  if (all[0].rank() <= 4) return add_own_product(recipe, all, addend != nullptr);
  // Broadcasting has left more leading dimensions than the kernel takes, which copies do not have.
  const ScratchScope scope(recipe);
  for (Operand& input : std::span(all).subspan(1, addend ? 3 : 2)) {
    const Operand copy = recipe.scratch(input.dtype, input.sizes);
    add_copy(recipe, copy, std::exchange(input, copy));
  }
  add_matmul(recipe, all[0], all[1], all[2], addend ? &all[3] : nullptr);
}

void matmul(Recipe& recipe, Operands inputs, Operands outputs, IntSpan /*attributes*/) {
  add_matmul(recipe, outputs[0], inputs[0], inputs[1], inputs.size() > 2 ? &inputs[2] : nullptr);
}

}  // namespace rushlight::gpu
