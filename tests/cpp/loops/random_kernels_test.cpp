// Random kernels against the evaluator. Their sums are of small whole numbers, so that order cannot matter.
#include "base/thread_pool.h"
#include "launch_case.h"

namespace rushlight::cpu {
namespace {

using enum ScalarOp;

struct Limits {
  int stages = 1;
  int64_t fewest_points = 0;
  int64_t most_points = 1500;
  int loads = 4;
  int computes = 12;
  int writes = 3;
};

/// Axes are numbered for the whole kernel; each stage takes the band and some of the others.
class KernelMaker {
 public:
  KernelMaker(uint64_t seed, const Limits& limits) : random_(seed), limits_(limits) {}

  LaunchCase make() && {
    choose_extents();
    band_size_ = limits_.stages == 1 ? 0 : 1 + below(std::min<int>(2, static_cast<int>(extents_.size())));
    for (int stage = 0; stage < limits_.stages; ++stage) add_stage(stage + 1 == limits_.stages);
    return std::move(launch_);
  }

 private:
  using Axes = std::vector<int>;

  /// What an earlier stage wrote.
  struct Written {
    int32_t buffer;
    std::vector<int64_t> strides;  // For each of the kernel's axes.
  };

  int below(size_t bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int odds) { return below(odds) == 0; }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  DType any_dtype() { return one_in(2) ? DType::Float32 : static_cast<DType>(below(kDTypeCount)); }

  void choose_extents() {
    for (int64_t points = -1; points < limits_.fewest_points || points > limits_.most_points;) {
      extents_.resize(limits_.stages == 1 ? below(6) : 1 + below(4));
      points = 1;
      for (int64_t& extent : extents_) {
        extent = 1 + below(one_in(2) ? 4 : pick<int64_t>({10, 40, 150, 700, limits_.most_points}));
        points = std::min<int64_t>(points * extent, INT32_MAX);
        if (one_in(50)) extent = 0;
      }
    }
  }

  /// Dense strides over some of the kernel's axes, mostly in their order.
  std::pair<std::vector<int64_t>, int64_t> dense(Axes axes) {
    std::ranges::sort(axes, std::greater());
    if (one_in(4)) std::ranges::shuffle(axes, random_);
    std::vector<int64_t> strides(extents_.size());
    int64_t count = 1;
    for (const int axis : axes) strides[axis] = std::exchange(count, count * extents_[axis]);
    return {strides, count};
  }

  View view_of(int32_t buffer, const std::vector<int64_t>& strides) const {
    View view{buffer};
    for (const int axis : axes_) view.strides.push_back(strides[axis]);
    return view;
  }

  /// A new buffer that holds just the view's elements, and `spare` more for an index to reach.
  View new_view(DType dtype, bool may_repeat, int64_t spare, bool small = false) {
    Axes axes;
    const int repeat_odds = may_repeat ? pick({1, 2, 4, 100, 100}) : 0;
    std::ranges::copy_if(axes_, std::back_inserter(axes),
                         [&](int) { return repeat_odds == 0 || !one_in(repeat_odds); });
    View view = view_of(kNone, dense(axes).first);
    // Widening the strides from some size on leaves gaps, but no overlap.
    const int64_t factor = pick({1, 1, 1, 2, 3}), from = pick({1, 2, 20});
    int64_t count = 1 + spare;
    for (size_t index = 0; index < axes_.size(); ++index) {
      int64_t& stride = view.strides[index];
      if (stride >= from) stride *= factor;
      const int64_t reach = stride * std::max<int64_t>(extents_[axes_[index]] - 1, 0);
      count += reach;
      if (!one_in(12)) continue;
      view.offset += reach;
      stride = -stride;
    }
    std::vector<Bits> elements(count);
    for (Bits& element : elements) element = small ? encode(below(3), dtype) : random_value(dtype, random_);
    view.buffer = launch_.add_buffer(dtype, std::move(elements));
    return view;
  }

  int32_t any_value() { return values_[one_in(2) ? values_.size() - 1 : below(values_.size())]; }

  int32_t value_of(DType dtype) {
    const int32_t value = any_value();
    return launch_.dtype_of(value) == dtype ? value : launch_.cast(value, dtype);
  }

  int32_t low_bits(int64_t mask) {
    const int32_t value = value_of(DType::Int64);
    return launch_.compute(And, value, launch_.constant(DType::Int64, mask));
  }

  void add_source() {
    const DType dtype = any_dtype();
    if (one_in(8)) {
      View view = view_of(kNone, dense(axes_).first);
      view.offset = static_cast<int64_t>(random_()) >> below(64);
      values_.push_back(launch_.position(pick({DType::Int32, DType::Int64}), view));
    } else if (!values_.empty() && one_in(5)) {
      const int32_t index = low_bits(7);
      values_.push_back(launch_.load(new_view(dtype, true, 7), index));
    } else {
      values_.push_back(launch_.load(new_view(dtype, true, 0)));
    }
  }

  void add_compute() {
    const DType dtype = one_in(4) ? any_dtype() : launch_.dtype_of(any_value());
    const auto op =
        one_in(2) ? pick({Add, Sub, Mul, Xor, Select}) : static_cast<ScalarOp>(below(kScalarOpCount));
    const bool approximate = (op >= Exp && op <= Erf) || (op == Pow && is_floating(dtype));
    if (op <= Bitcast || approximate || !accepts(op, dtype)) return;
    const int32_t a = value_of(op == Select ? DType::Bool : dtype);
    const int32_t b = arity(op) < 2 ? kNone
                      : one_in(5)   ? launch_.constant(dtype, random_value(dtype, random_))
                                    : value_of(dtype);
    values_.push_back(launch_.compute(op, a, b, arity(op) < 3 ? kNone : value_of(dtype)));
  }

  void add_reduce(bool passed_on) {
    DType dtype = compute_type(any_dtype());
    const ScalarOp op = dtype == DType::Bool ? pick({Max, Min}) : pick({Add, Add, Add, Mul, Max, Min});
    int32_t value = value_of(dtype);
    if (is_floating(dtype) && op == Add) value = launch_.cast(low_bits(15), dtype);
    if (is_floating(dtype) && op == Mul) {
      value = launch_.compute(Select, value_of(DType::Bool), launch_.constant(dtype, encode(1, dtype)),
                              launch_.constant(dtype, encode(-1, dtype)));
    }
    // Which zero is the maximum depends on the order, and later stages could tell.
    if (is_floating(dtype) && passed_on) value = launch_.compute(Add, value, launch_.constant(dtype, 0));
    Axes kept;
    uint32_t reduced = 0;
    for (size_t index = 0; index < axes_.size(); ++index) {
      if ((passed_on && axes_[index] < band_size_) || one_in(2)) {
        kept.push_back(axes_[index]);
      } else {
        reduced |= 1U << index;
      }
    }
    launch_.reduce(op, reduced, new_result(dtype, kept, passed_on), value);
  }

  View new_result(DType dtype, const Axes& axes, bool passed_on) {
    const auto [strides, count] = dense(axes);
    const int32_t buffer =
        passed_on && !one_in(4) ? launch_.add_local(dtype, count) : launch_.add_output(dtype, count);
    if (passed_on) written_.push_back({buffer, strides});
    return view_of(buffer, strides);
  }

  void add_scatter() {
    const int32_t index = one_in(3) ? kNone : low_bits(7);
    const Kind kind = pick({Kind::Store, Kind::AddTo});
    const DType dtype = kind == Kind::Store ? any_dtype() : compute_type(any_dtype());
    const int32_t value = kind == Kind::Store ? value_of(dtype) : launch_.cast(low_bits(3), dtype);
    launch_.write(kind, new_view(dtype, true, index == kNone ? 0 : 7, true), value, index);
  }

  void add_stage(bool last) {
    axes_.clear();
    for (int axis = 0; axis < std::ssize(extents_); ++axis) {
      if (limits_.stages == 1 || axis < band_size_ || !one_in(4)) axes_.push_back(axis);
    }
    if (one_in(3)) std::ranges::shuffle(axes_, random_);
    std::vector<int64_t> extents;
    for (const int axis : axes_) extents.push_back(extents_[axis]);
    std::vector<int32_t> band;
    for (int axis = 0; axis < band_size_; ++axis)
      band.push_back(static_cast<int32_t>(std::ranges::find(axes_, axis) - axes_.begin()));
    const bool scatters = limits_.stages == 1 && one_in(5);
    launch_.add_stage(extents, band, scatters ? (1U << axes_.size()) - 1 : 0);

    values_.clear();
    for (int count = 1 + below(limits_.loads); count > 0; --count) add_source();
    // Along the axes that this stage lacks, it reads the first element; so there must be one.
    if (std::ranges::find(extents_, 0) == extents_.end()) {
      for (const Written& earlier : written_)
        values_.push_back(launch_.load(view_of(earlier.buffer, earlier.strides)));
    }
    const View in_place = one_in(4) && !scatters ? new_view(any_dtype(), false, 0) : View{};
    const int32_t overwritten =
        in_place.buffer == kNone ? kNone : values_.emplace_back(launch_.load(in_place));
    for (int count = below(limits_.computes); count > 0; --count) add_compute();

    if (overwritten != kNone) launch_.write(Kind::Store, in_place, value_of(launch_.dtype_of(overwritten)));
    for (int count = 1 + below(limits_.writes); count > 0; --count) {
      const bool passed_on = !last && !one_in(4);
      if (scatters) {
        add_scatter();
      } else if (one_in(2)) {
        add_reduce(passed_on);
      } else {
        const int32_t value = any_value();
        const DType dtype = launch_.dtype_of(value);
        launch_.write(Kind::Store, passed_on ? new_result(dtype, axes_, true) : new_view(dtype, false, 0),
                      value);
      }
    }
  }

  Random random_;
  Limits limits_;
  LaunchCase launch_;
  std::vector<int64_t> extents_;
  int band_size_ = 0;
  std::vector<Written> written_;
  Axes axes_;  // The current stage's.
  std::vector<int32_t> values_;
};

/// `--gtest_repeat` goes on to new kernels.
void check_random_kernels(int count, const Limits& limits) {
  static uint64_t seed = 0;
  const int threads = thread_count();
  for (int index = 0; index < count; ++index) {
    set_thread_count(1 + index * 5 / count);
    ASSERT_TRUE(KernelMaker(++seed, limits).make().matches_evaluator()) << "\nseed " << seed;
  }
  set_thread_count(threads);
}

TEST(RandomKernels, SmallNests) { check_random_kernels(800, {}); }

TEST(RandomKernels, NestsThatSpill) {
  check_random_kernels(100, {.most_points = 300, .loads = 28, .computes = 300, .writes = 18});
}

TEST(RandomKernels, LargeNests) {
  check_random_kernels(60, {.fewest_points = 8000, .most_points = 30000, .computes = 5});
}

TEST(RandomKernels, SmallStagedKernels) { check_random_kernels(150, {.stages = 3}); }

TEST(RandomKernels, LargeStagedKernels) {
  check_random_kernels(60,
                       {.stages = 3, .fewest_points = 8000, .most_points = 20000, .loads = 2, .computes = 3});
}

}  // namespace
}  // namespace rushlight::cpu
