#include "operand.h"

#include "backends/cpu/routines/targets.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "base/element.h"
#include "base/thread_pool.h"

namespace rushlight::cpu {
namespace {

Ints strides_for(const Ints& sizes, Layout layout, std::mt19937& random) {
  Ints innermost_first(sizes.size()), strides(sizes.size());
  std::iota(std::reverse_iterator(innermost_first.end()), std::reverse_iterator(innermost_first.begin()), 0);
  if (sizes.size() > 1 && layout != Layout::Contiguous) {
    if (layout == Layout::Transposed) {
      std::swap(innermost_first[0], innermost_first[1]);
    } else {
      std::shuffle(innermost_first.begin() + (layout == Layout::Permuted), innermost_first.end(), random);
    }
  }
  int64_t extent = 1;
  for (const int64_t dim : innermost_first) {
    constexpr int64_t kFactors[] = {1, 1, 1, 2, -1, 0};
    const int64_t factor = layout == Layout::Scrambled ? kFactors[random() % std::size(kFactors)] : 1;
    strides[dim] = extent * factor;
    extent = std::max(extent, std::abs(strides[dim]) * sizes[dim]);
  }
  return strides;
}

}  // namespace

Operand::Operand(Ints shape, std::mt19937& random, Layout layout, DType dtype)
    : sizes(std::move(shape)), strides(strides_for(sizes, layout, random)), dtype_(dtype) {
  int64_t before = 0, count = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const int64_t reach = std::max<int64_t>(sizes[dim] - 1, 0) * strides[dim];
    before += std::max<int64_t>(-reach, 0);
    count += std::abs(reach);
  }
  const int64_t page = getpagesize(), size = item_size(dtype), bytes = (count * size / page + 1) * page;
  void* pages = mmap(nullptr, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mapping_.reset(static_cast<std::byte*>(pages), [=](std::byte* start) { munmap(start, bytes + page); });
  mprotect(mapping_.get() + bytes, page, PROT_NONE);
  std::byte* first = mapping_.get() + bytes - count * size;
  data_ = first + before * size;
  for (int64_t index = 0; index < count; ++index) {
    const double value = static_cast<double>(random()) / 0x1p31 - 1;
    const Bits bits = encode(is_floating(dtype) ? value : std::round(value * 5), dtype);
    std::memcpy(first + index * size, &bits, size);
  }
}

std::byte* Operand::address_of(IntSpan index) const {
  return data_ +
         std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}) * item_size(dtype_);
}

double Operand::get(IntSpan index) const {
  return visit_dtype(
      dtype_, [&]<class T>(T) { return convert<double>(*reinterpret_cast<const T*>(address_of(index))); });
}

void Operand::set(IntSpan index, double value) {
  visit_dtype(dtype_, [&]<class T>(T) { *reinterpret_cast<T*>(address_of(index)) = convert<T>(value); });
}

void Operand::fill(double value) {
  for_each_index(sizes, [&](const Ints& index) { set(index, value); });
}

std::vector<double> Operand::values() const {
  std::vector<double> all;
  for_each_index(sizes, [&](const Ints& index) { all.push_back(get(index)); });
  return all;
}

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  if (std::count(sizes.begin(), sizes.end(), 0) > 0) return;
  for (Ints index(sizes.size(), 0);;) {
    visit(index);
    size_t dim = sizes.size();
    for (; dim > 0 && ++index[dim - 1] == sizes[dim - 1]; --dim) index[dim - 1] = 0;
    if (dim == 0) return;
  }
}

void run(decltype(Routine::run) routine, const std::vector<Array>& inputs, std::vector<Operand> outputs,
         const Ints& attributes) {
  const auto bits_after_run = [&](double marker) {
    for (Operand& output : outputs) output.fill(marker);
    routine(inputs, std::vector<Array>(outputs.begin(), outputs.end()), attributes);
    std::vector<Bits> bits;
    for (const Operand& output : outputs)
      for (const double value : output.values()) bits.push_back(to_bits(value));
    return bits;
  };
  const std::vector<Bits> first = bits_after_run(0);
  EXPECT_TRUE(bits_after_run(77) == first) << "the results do not repeat";
}

testing::AssertionResult is_close(const Operand& actual, const std::vector<double>& expected,
                                  double tolerance) {
  const std::vector<double> values = actual.values();
  if (values.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t index = 0; index < values.size(); ++index) {
    const double ours = values[index], right = expected[index];
    if (ours == right || std::abs(ours - right) <= tolerance || (std::isnan(ours) && std::isnan(right)))
      continue;
    return testing::AssertionFailure()
           << fmt::format("element {} of {} is {}, not {}", index, actual.sizes, ours, right);
  }
  return testing::AssertionSuccess();
}

std::vector<int64_t> OnEachTarget::targets() { return hwy::SupportedAndGeneratedTargets(); }

std::string OnEachTarget::name(const testing::TestParamInfo<int64_t>& target) {
  return hwy::TargetName(target.param);
}

void OnEachTarget::SetUp() {
  hwy::SetSupportedTargetsForTest(GetParam());
  original_threads_ = thread_count();
  set_thread_count(3);
}

void OnEachTarget::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
  set_thread_count(original_threads_);
}

}  // namespace rushlight::cpu
