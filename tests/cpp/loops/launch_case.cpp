#include "launch_case.h"

#include <sys/mman.h>
#include <unistd.h>

namespace rushlight::cpu {
namespace {

/// A copy of a buffer between two pages that fault. What is left of its own pages holds a sentinel.
class GuardedCopy {
 public:
  GuardedCopy(const Buffer& buffer, bool guard_end)
      : item_bytes_(item_size(buffer.dtype)), bytes_(buffer.elements.size() * item_bytes_) {
    open_bytes_ = (bytes_ + page_ - 1) / page_ * page_;
    open_ = static_cast<uint8_t*>(
                mmap(nullptr, open_bytes_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
            page_;
    mprotect(open_, open_bytes_, PROT_READ | PROT_WRITE);
    std::memset(open_, kSentinel, open_bytes_);
    data_ = guard_end ? open_ + open_bytes_ - bytes_ : open_;
    for (uint8_t* next = data_; const Bits bits : buffer.elements) {
      std::memcpy(std::exchange(next, next + item_bytes_), &bits, item_bytes_);
    }
  }
  GuardedCopy(const GuardedCopy&) = delete;
  ~GuardedCopy() { munmap(open_ - page_, open_bytes_ + 2 * page_); }

  void* data() const { return data_; }

  void read(Buffer& buffer) const {
    const auto is_sentinel = [](uint8_t byte) { return byte == kSentinel; };
    EXPECT_TRUE(std::all_of(open_, data_, is_sentinel) &&
                std::all_of(data_ + bytes_, open_ + open_bytes_, is_sentinel));
    for (const uint8_t* next = data_; Bits & bits : buffer.elements) {
      std::memcpy(&bits, std::exchange(next, next + item_bytes_), item_bytes_);
    }
  }

 private:
  static constexpr uint8_t kSentinel = 0xA5;
  size_t page_ = sysconf(_SC_PAGESIZE), item_bytes_, bytes_, open_bytes_;
  uint8_t *open_, *data_;
};

std::vector<Bits> make_edge_values(DType dtype) {
  std::vector<Bits> values;
  const auto add = [&](auto value) {
    values.push_back(encode(value, dtype));
    values.push_back(encode(-value, dtype));
  };
  for (const int64_t value : {0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, 255, 32767, 32768, 65519})
    add(value);
  for (const int power : {24, 31, 32, 51, 53, 62}) {
    for (const int step : {-1, 0, 1}) add((int64_t{1} << power) + step);
  }
  add((int64_t{1} << 60) + (int64_t{1} << 36) + 1);  // Rounds wrongly to float32 by way of float64.
  add(INT64_MAX);
  values.push_back(encode(INT64_MIN, dtype));
  if (is_floating(dtype)) {
    for (const double value : {0.0, 0.1, 0.5, 1.5, 2.5, 1.00390625, 65520.0, 6e-8, 1e-40, 1.4e-45, 5e-324,
                               3.4e38, 1.7e308, double{INFINITY}, double{NAN}}) {
      add(value);
    }
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

}  // namespace

const std::vector<Bits>& edge_values(DType dtype) {
  static std::array<std::vector<Bits>, kDTypeCount> known;
  std::vector<Bits>& values = known[static_cast<int>(dtype)];
  if (values.empty()) values = make_edge_values(dtype);
  return values;
}

Bits random_value(DType dtype, Random& random) {
  const uint64_t word = random();
  if (dtype == DType::Bool) return word & 1;
  if (word % 32 == 0) return edge_values(dtype)[word / 32 % edge_values(dtype).size()];
  if (word % 32 == 1) return random() >> (64 - 8 * item_size(dtype));
  return encode(static_cast<double>(static_cast<int32_t>(word >> 32)) * 0x1p-25, dtype);
}

int32_t LaunchCase::add_buffer(DType dtype, std::vector<Bits> elements) {
  buffers_.push_back({dtype, std::move(elements)});
  return static_cast<int32_t>(buffers_.size() - 1);
}

int32_t LaunchCase::add_output(DType dtype, int64_t count) {
  return add_buffer(dtype, std::vector<Bits>(count, encode(77, dtype)));
}

int32_t LaunchCase::add_local(DType dtype, int64_t count) {
  locals_.push_back(dtype);
  local_counts_.push_back(count);
  return kFirstLocal + static_cast<int32_t>(locals_.size() - 1);
}

void LaunchCase::add_stage(const std::vector<int64_t>& extents, std::vector<int32_t> band,
                           uint32_t serial_axes) {
  stages_.push_back(
      {{.rank = static_cast<int32_t>(extents.size()), .serial_axes = serial_axes}, {}, std::move(band)});
  parameters_.insert(parameters_.end(), extents.begin(), extents.end());
}

int32_t LaunchCase::add(LoopStep step, const View* view) {
  Stage& stage = stages_.back();
  if (view) {
    step.access = stage.nest.access_count++;
    stage.buffers.push_back(view->buffer);
    parameters_.push_back(view->offset);
    parameters_.insert(parameters_.end(), view->strides.begin(), view->strides.end());
  }
  stage.nest.body.push_back(step);
  return static_cast<int32_t>(stage.nest.body.size() - 1);
}

int32_t LaunchCase::constant(DType dtype, Bits bits) { return add({.dtype = dtype, .bits = bits}); }

int32_t LaunchCase::position(DType dtype, const View& view) {
  return add({.kind = Kind::Position, .dtype = dtype}, &view);
}

int32_t LaunchCase::load(const View& view, int32_t index) {
  const DType dtype =
      view.buffer < kFirstLocal ? buffers_[view.buffer].dtype : locals_[view.buffer - kFirstLocal];
  return add({.kind = Kind::Load, .dtype = dtype, .operands = {index, kNone, kNone}}, &view);
}

int32_t LaunchCase::compute(ScalarOp op, int32_t a, int32_t b, int32_t c) {
  return add({Kind::Compute, op, is_comparison(op) ? DType::Bool : dtype_of(c == kNone ? a : c), {a, b, c}});
}

int32_t LaunchCase::cast(int32_t value, DType dtype, ScalarOp op) {
  return add({Kind::Compute, op, dtype, {value, kNone, kNone}});
}

void LaunchCase::write(Kind kind, const View& view, int32_t value, int32_t index) {
  add({.kind = kind, .dtype = dtype_of(value), .operands = {value, index, kNone}}, &view);
}

void LaunchCase::reduce(ScalarOp op, uint32_t axes, const View& view, int32_t value) {
  add({Kind::Reduce, op, dtype_of(value), {value, kNone, kNone}, kNone, axes}, &view);
}

Kernel LaunchCase::kernel() const {
  Kernel kernel{static_cast<int32_t>(buffers_.size()), locals_, stages_};
  for (Stage& stage : kernel.stages) {
    for (int32_t& buffer : stage.buffers)
      buffer += buffer < kFirstLocal ? 0 : kernel.buffer_count - kFirstLocal;
  }
  return kernel;
}

std::vector<int64_t> LaunchCase::parameters() const {
  std::vector<int64_t> parameters = parameters_;
  parameters.insert(parameters.end(), local_counts_.begin(), local_counts_.end());
  return parameters;
}

std::vector<Buffer> LaunchCase::run(Launchable& launchable, bool guard_ends) const {
  std::vector<std::unique_ptr<GuardedCopy>> copies;
  std::vector<void*> pointers;
  for (const Buffer& buffer : buffers_) {
    pointers.push_back(copies.emplace_back(std::make_unique<GuardedCopy>(buffer, guard_ends))->data());
  }
  launchable.run(pointers, parameters());
  std::vector<Buffer> results = buffers_;
  for (size_t index = 0; index < results.size(); ++index) copies[index]->read(results[index]);
  return results;
}

std::vector<Buffer> LaunchCase::run(InstructionSet instruction_set) const {
  return run(*prepare_kernel(kernel(), instruction_set));
}

bool LaunchCase::is_extreme(int32_t buffer) const {
  return std::ranges::any_of(stages_, [&](const Stage& stage) {
    return std::ranges::any_of(stage.nest.body, [&](const LoopStep& step) {
      return step.kind == Kind::Reduce && step.op >= ScalarOp::Max && stage.buffers[step.access] == buffer;
    });
  });
}

testing::AssertionResult LaunchCase::matches_evaluator() const {
  verify(kernel());
  const std::vector<Buffer> expected = run(InstructionSet::Evaluator);
  for (const InstructionSet set : generated_instruction_sets()) {
    static unsigned launches = 0;
    const std::vector<Buffer> actual = run(*prepare_kernel(kernel(), set), ++launches % 5 != 0);
    for (int32_t buffer = 0; buffer < std::ssize(actual); ++buffer) {
      const auto& [dtype, elements] = actual[buffer];
      for (size_t index = 0; index < elements.size(); ++index) {
        const Bits got = elements[index], wanted = expected[buffer].elements[index];
        if (got == wanted) continue;
        const double x = decode<double>(got, dtype), y = decode<double>(wanted, dtype);
        if ((std::isnan(x) && std::isnan(y)) || (x == 0 && y == 0 && is_extreme(buffer))) continue;
        return testing::AssertionFailure()
               << fmt::format("instruction set {}: buffer{}[{}] is {} ({:#x}), not {} ({:#x})\n{}with {}",
                              static_cast<int>(set), buffer, index, x, got, y, wanted, to_string(kernel()),
                              Ints(parameters()));
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace rushlight::cpu
