#include "backends/gpu/recipe.h"

#include <array>
#include <unordered_map>

#include "base/stats.h"
#include "runtime/cache/entry.h"

namespace rushlight::gpu {
namespace {

// OpenCL promises room for 1024 bytes of arguments, and there a pointer takes two words.
constexpr size_t kMostArgumentWords = 127;
constexpr int64_t kScratchAlignment = 256;

/// For 0 <= n < 2^31, n / divisor is (n + the upper half of n * multiplier) >> shift (Granlund and
/// Montgomery, "Division by invariant integers using multiplication"). The shift is the low byte.
int64_t magic_for(int64_t divisor) {
  if (divisor < 1 || divisor > INT32_MAX) return 0;
  const auto by = static_cast<uint64_t>(divisor);
  const uint64_t shift = std::bit_width(by - 1);
  return static_cast<int64_t>(((((uint64_t{1} << shift) - by) << 32) / by + 1) << 8 | shift);
}

}  // namespace

int64_t product_of(IntSpan sizes) {
  if (std::ranges::count(sizes, 0) > 0) return 0;
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(product, size, &product)) fail("a size overflows int64; use smaller sizes");
  }
  return product;
}

int64_t Operand::span() const {
  int64_t span = 1;
  for (int64_t dim = 0; dim < rank(); ++dim)
    span += std::max<int64_t>(sizes[dim] - 1, 0) * std::abs(strides[dim]);
  return span;
}

bool Operand::is_contiguous() const {
  int64_t step = 1;
  for (int64_t dim = rank(); dim-- > 0; step *= sizes[dim]) {
    if (sizes[dim] != 1 && strides[dim] != step) return false;
  }
  return true;
}

Operand Operand::slice(int64_t dim, int64_t start, int64_t length) const {
  Operand part = *this;
  part.at.bytes += start * strides[dim] * item_size(dtype);
  part.sizes[dim] = length;
  return part;
}

Operand Operand::select(int64_t dim, int64_t index) const {
  Operand part = slice(dim, index, 1);
  part.sizes.erase(&part.sizes[dim]);
  part.strides.erase(&part.strides[dim]);
  return part;
}

Operand Operand::swapped(int64_t a, int64_t b) const {
  Operand view = *this;
  std::swap(view.sizes[a], view.sizes[b]);
  std::swap(view.strides[a], view.strides[b]);
  return view;
}

Operand contiguous_at(Address at, DType dtype, IntSpan sizes) {
  Operand operand{at, dtype, sizes, sizes};
  int64_t step = 1;
  for (size_t dim = sizes.size(); dim-- > 0; step *= sizes[dim]) operand.strides[dim] = step;
  return operand;
}

std::string Arguments::Name::text() const {
  return first < 0    ? stem
         : second < 0 ? fmt::format("{}_{}", stem, first)
                      : fmt::format("{}_{}_{}", stem, first, second);
}

void Arguments::strided(const char* name, const Operand& operand, bool is_written) {
  is_written ? output(name, operand.at, operand.dtype) : input(name, operand.at, operand.dtype);
  for (int64_t dim = 0; dim < operand.rank(); ++dim)
    integer({name, dim}, operand.sizes[dim] > 1 ? operand.strides[dim] : 0);
  reach(operand.span());
}

void Arguments::integer(Name name, int64_t value) {
  reach(value);
  integers_.push_back({name, value, Kind::Index});
}

void Arguments::divisor(Name name, int64_t value) {
  value = std::max<int64_t>(value, 1);
  integer(name, value);
  integers_.push_back({name, magic_for(value), Kind::Magic});
}

void Recipe::launch(const char* title, std::string variant, int64_t blocks, Arguments arguments,
                    const std::function<std::string()>& make_body) {
  if (blocks == 0) return;
  arguments.reach(blocks * kThreads);
  Command command{.blocks = blocks};
  const auto add_to_variant = [&](const Arguments::Name& name, int detail) {
    variant.append(name.stem).append(
        {'\0', static_cast<char>(name.first), static_cast<char>(name.second), static_cast<char>(detail)});
  };
  add_to_variant(title, arguments.is_wide_ ? 1 : 0);
  for (const auto& [name, at, dtype, is_written, is_shared] : arguments.pointers_) {
    add_to_variant(name, 4 * static_cast<int>(dtype) + 2 * int{is_written} + int{is_shared});
    command.pointers.push_back(at);
  }
  for (const auto& [name, value, kind] : arguments.integers_) {
    add_to_variant(name, static_cast<int>(kind));
    command.integers.push_back(value);
  }

  static auto& codes = *new std::unordered_map<std::string, Code>;  // Never destroyed: devices point into it.
  auto known = codes.find(variant);
  if (known == codes.end()) {
    const CompileTimer timer;
    Code code{.is_wide = arguments.is_wide_,
              .has_table = 2 * command.pointers.size() + command.integers.size() > kMostArgumentWords,
              .body = make_body(),
              .number = codes.size()};
    for (const auto& [name, at, dtype, is_written, is_shared] : arguments.pointers_)
      code.pointers.push_back({name.text(), dtype, is_written, is_shared});
    for (const auto& [name, value, kind] : arguments.integers_)
      code.integers.push_back(
          {name.text() + (kind == Arguments::Kind::Magic ? "_magic" : ""), kind != Arguments::Kind::Index});
    code.name = fmt::format("{}_{:.16}", title, cache::key_of({kernel_text(Dialect::Cuda, code)}));
    known = codes.emplace(std::move(variant), std::move(code)).first;
  }
  command.code = &known->second;
  if (command.code->has_table) command.pointers.push_back(table(std::exchange(command.integers, {})));
  commands.push_back(std::move(command));
}

void Recipe::launch(const Gemm& gemm, Address a, Address b, Address c) {
  const auto words = std::bit_cast<std::array<int64_t, sizeof(Gemm) / sizeof(int64_t)>>(gemm);
  commands.push_back({nullptr, 0, {a, b, c}, {words.begin(), words.end()}});
}

Operand Recipe::scratch(DType dtype, IntSpan sizes) {
  const Address at{Address::kScratch, scratch_in_use_};
  // No two have one address, even if empty.
  scratch_in_use_ += (product_of(sizes) * item_size(dtype) / kScratchAlignment + 1) * kScratchAlignment;
  scratch_bytes = std::max(scratch_bytes, scratch_in_use_);
  return contiguous_at(at, dtype, sizes);
}

Address Recipe::table(IntSpan words) {
  const Address at{Address::kTables, std::ssize(tables) * int64_t{sizeof(int64_t)}};
  tables.insert(tables.end(), words.begin(), words.end());
  return at;
}

std::string filled(std::string_view text,
                   std::initializer_list<std::pair<std::string_view, std::string_view>> names) {
  std::string result(text);
  for (const auto& [name, replacement] : names) {
    const std::string mark = "$" + std::string(name);
    for (size_t at = result.find(mark); at != result.npos; at = result.find(mark, at + replacement.size()))
      result.replace(at, mark.size(), replacement);
  }
  return result;
}

}  // namespace rushlight::gpu
