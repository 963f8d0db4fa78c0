// A kernel's source text, in a C that CUDA, HIP and OpenCL all accept once a dialect has wrapped it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/scalar_op.h"

namespace rushlight::gpu {

/// In every block of every kernel. No kernel depends on the width of a warp or a wavefront.
inline constexpr int64_t kThreads = 256;

/// The body may use BLOCK and THREAD, GLOBAL and SHARED, BARRIER (for shared memory) and FULL_BARRIER,
/// UNROLL, and what `prelude` defines. `idx` is an integer type that holds any of its indices.
struct Code {
  struct Pointer {
    std::string name;
    DType dtype;
    bool is_written, is_shared_by_threads;
  };
  struct Integer {
    std::string name;
    bool is_long;
  };

  std::vector<Pointer> pointers;
  std::vector<Integer> integers;
  bool is_wide = false;  // Whether `idx` has 64 bits.
  /// The integers are too many to pass, so one more pointer leads to them.
  bool has_table = false;
  std::string body;
  std::string name;  // It follows from all the rest.
  size_t number = 0;
};

enum class Dialect : uint8_t { Cuda, Hip, OpenCl };

/// A whole program. Each kernel takes its pointers, and then a struct of 64-bit words: the first block's
/// number, for OpenCL each pointer's offset in bytes, and the integers.
std::string program_text(Dialect dialect, std::span<const Code* const> codes);
std::string kernel_text(Dialect dialect, const Code& code);
const std::string& prelude(Dialect dialect);

// Single elements. Half types are held as their bits, and bool as a byte.

std::string_view type_text(DType dtype);
/// Operands must be names or other primary expressions. `operand` is the dtype of the last.
std::string compute_text(ScalarOp op, DType result, DType operand, std::string_view a,
                         std::string_view b = {}, std::string_view c = {});
/// Between an element and its Bits, as a u64.
std::string to_bits_text(DType dtype, std::string_view value);
std::string from_bits_text(DType dtype, std::string_view bits);
std::string constant_text(DType dtype, Bits bits);
/// The function that combines a value into memory that other threads also update. `op` is Add, Or or Max.
std::string atomic_name(ScalarOp op, DType dtype);
/// The functions that the above use.
std::string scalar_functions();

}  // namespace rushlight::gpu
