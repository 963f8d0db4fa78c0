#include "io/input_guards.h"

namespace rushlight::io {
namespace {

class SizeFinder {
 public:
  explicit SizeFinder(const Contents& contents)
      : values(contents.sizes.size(), kNothing), contents_(contents), sources_(contents.sizes.size()) {}

  void take(const Input& input, size_t dim, int64_t given) {
    const Extent& extent = input.shape[dim];
    const auto refuse = [&](const std::string& reason) {
      fail_input("{}.shape[{}] is {}, but must be {}{}", input.name, dim, given, text_of(extent, contents_),
                 reason);
    };
    if (extent.size == kNothing) {
      if (given != extent.offset) refuse("; to let it vary, export with a Dim for it in dynamic_shapes");
      return;
    }
    const NamedSize& size = contents_.sizes[extent.size];
    int64_t scaled = 0;
    const bool is_whole =
        !__builtin_sub_overflow(given, extent.offset, &scaled) && scaled % extent.scale == 0;
    const int64_t value = scaled / extent.scale;
    if (!is_whole || value < size.low || value > size.high) {
      const bool is_plain = extent.scale == 1 && extent.offset == 0;
      refuse(fmt::format(", {} is {}", is_plain ? "which" : "where " + size.name, range_of(size)));
    }
    int64_t& known = values[extent.size];
    if (known == kNothing) {
      known = value;
      sources_[extent.size] = {&input, dim};
    } else if (known != value) {
      const auto [source, source_dim] = sources_[extent.size];
      refuse(fmt::format(", and {}.shape[{}] makes {} = {} (it is {})", source->name, source_dim, size.name,
                         known, range_of(size)));
    }
  }

  Ints values;

 private:
  const Contents& contents_;
  SmallVector<std::pair<const Input*, size_t>, 4> sources_;
};

void check_memory(const Input& input, const DenseTensor& given) {
  const Buffer& buffer = given.buffer;
  if (bytes_spanned(given.sizes, {}, given.dtype) != buffer.bytes || (buffer.bytes > 0 && !buffer.data)) {
    fail_input("{} has {} bytes{}, which does not suit {} of shape {}", input.name, buffer.bytes,
               buffer.data ? "" : " at a null address", given.dtype, given.sizes);
  }
  if (buffer.bytes > 0 && reinterpret_cast<uintptr_t>(buffer.data) % item_size(given.dtype) != 0)
    fail_input("{} is not aligned for {}; pass a copy of it", input.name, given.dtype);
  if (input.is_written && !buffer.is_writable)
    fail_input("it writes to {}, which must not be const", input.name);
}

}  // namespace

Ints sizes_in(const Contents& contents, std::span<const DenseTensor> inputs) {
  if (inputs.size() != contents.inputs.size()) {
    std::string names;
    for (const Input& input : contents.inputs) names += (names.empty() ? "" : ", ") + input.name;
    fail_input("it takes {} inputs ({}), not {}", contents.inputs.size(), names, inputs.size());
  }
  SizeFinder finder(contents);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Input& input = contents.inputs[index];
    const DenseTensor& given = inputs[index];
    if (given.dtype != input.dtype)
      fail_input("{} is {}, but must be {}", input.name, given.dtype, input.dtype);
    if (given.sizes.size() != input.shape.size())
      fail_input("{} has shape {}, but must have {} dimensions", input.name, given.sizes, input.shape.size());
    for (size_t dim = 0; dim < input.shape.size(); ++dim) finder.take(input, dim, given.sizes[dim]);
    check_memory(input, given);
  }
  return std::move(finder.values);
}

}  // namespace rushlight::io
