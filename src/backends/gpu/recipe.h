// What one launch of a plan comes to for given sizes. It holds no real addresses, so it can be used again.
#pragma once

#include <functional>

#include "backends/gpu/code.h"
#include "base/small_vector.h"

namespace rushlight::gpu {

constexpr int64_t divided_up(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }
int64_t product_of(IntSpan sizes);

struct Address {
  static constexpr int32_t kScratch = -1, kTables = -2, kNowhere = -3;

  int32_t buffer = kNowhere;  // Or one of the launch's own.
  int64_t bytes = 0;

  bool operator==(const Address&) const = default;
};

/// A strided array.
struct Operand {
  int64_t rank() const { return std::ssize(sizes); }
  int64_t count() const { return product_of(sizes); }
  /// How far its furthest element lies from its first, plus one.
  int64_t span() const;
  bool is_contiguous() const;

  Operand slice(int64_t dim, int64_t start, int64_t length) const;
  Operand select(int64_t dim, int64_t index) const;
  Operand swapped(int64_t a, int64_t b) const;
  Operand transposed() const { return swapped(rank() - 2, rank() - 1); }

  Address at;
  DType dtype = DType::Float32;
  Ints sizes, strides;
};

Operand contiguous_at(Address at, DType dtype, IntSpan sizes);

/// A kernel's arguments, with the names by which its body knows them.
class Arguments {
 public:
  /// A literal, and up to two numbers that follow it as in `stride_2_0`.
  struct Name {
    Name(const char* stem, int64_t first = -1, int64_t second = -1)
        : stem(stem), first(first), second(second) {}
    std::string text() const;

    const char* stem;
    int64_t first, second;
  };

  void input(Name name, Address at, DType dtype) { pointers_.push_back({name, at, dtype, false, false}); }
  void output(Name name, Address at, DType dtype, bool is_shared_by_threads = false) {
    pointers_.push_back({name, at, dtype, true, is_shared_by_threads});
  }
  /// Its pointer, and its strides as `name_0`, `name_1` and so on.
  void strided(const char* name, const Operand& operand, bool is_written = false);
  void integer(Name name, int64_t value);
  void long_integer(Name name, int64_t value) { integers_.push_back({name, value, Kind::Long}); }
  /// An integer that DIVIDE can take.
  void divisor(Name name, int64_t value);
  /// The body computes indices as large as this.
  void reach(int64_t index) { is_wide_ |= index >= kMostNarrowIndex || index <= -kMostNarrowIndex; }

 private:
  friend class Recipe;

  static constexpr int64_t kMostNarrowIndex = int64_t{1} << 30;  // Two such still add up in 32 bits.
  enum class Kind : uint8_t { Index, Long, Magic };
  struct Pointer {
    Name name;
    Address at;
    DType dtype;
    bool is_written, is_shared_by_threads;
  };
  struct Integer {
    Name name;
    int64_t value;
    Kind kind;
  };

  std::vector<Pointer> pointers_;
  std::vector<Integer> integers_;
  bool is_wide_ = false;
};

/// For a vendor's library, whose matrices are column-major: c = a b, or c += a b. Its pointers are a, b and
/// c.
struct Gemm {
  struct Matrix {
    int64_t is_transposed, leading_stride, batch_stride;
  };
  int64_t input_dtype, adds, rows, columns, depth, batch;
  Matrix a, b, c;
};

struct Command {
  const Code* code = nullptr;  // If null, the integers are a Gemm.
  int64_t blocks = 0;
  SmallVector<Address, 6> pointers;
  std::vector<int64_t> integers;
};

/// What the choice of commands depends on.
struct Choices {
  int64_t compute_units = 1;
  /// Whether a vendor's library multiplies matrices of this dtype.
  std::function<bool(DType)> has_gemm = [](DType) { return false; };
  /// Loops of up to this many steps in all go to the interpreter.
  int64_t most_interpreted_steps = -1;
  bool is_deterministic = false;

  /// How many threads keep the device busy.
  int64_t busy_threads() const { return compute_units * 1024; }
};

class Recipe {
 public:
  explicit Recipe(Choices choices) : choices(std::move(choices)) {}

  /// `variant` must tell apart all bodies with this title and these names of arguments. The body is asked for
  /// only once in a process.
  void launch(const char* title, std::string variant, int64_t blocks, Arguments arguments,
              const std::function<std::string()>& make_body);
  void launch(const Gemm& gemm, Address a, Address b, Address c);

  /// It lasts until the innermost ScratchScope ends.
  Operand scratch(DType dtype, IntSpan sizes);
  Address table(IntSpan words);

  Choices choices;
  std::vector<Command> commands;
  std::vector<int64_t> tables;
  int64_t scratch_bytes = 0;

 private:
  friend class ScratchScope;

  int64_t scratch_in_use_ = 0;
};

class ScratchScope {
 public:
  explicit ScratchScope(Recipe& recipe) : recipe_(recipe), in_use_(recipe.scratch_in_use_) {}
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;
  ~ScratchScope() { recipe_.scratch_in_use_ = in_use_; }

 private:
  Recipe& recipe_;
  int64_t in_use_;
};

/// `text` with each `$NAME` replaced. A replacement may itself use the names that come after its own.
std::string filled(std::string_view text,
                   std::initializer_list<std::pair<std::string_view, std::string_view>> names);

}  // namespace rushlight::gpu
