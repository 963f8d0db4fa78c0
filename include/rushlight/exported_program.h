// Loads and runs what `rushlight.export` saved. Unlike Tensor, all here may be used from several threads at
// once.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "rushlight/dtype.h"
#include "rushlight/error.h"

namespace rushlight {

template <class T>
constexpr DType dtype_for() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::Bool;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::UInt8;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::Int8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::Int16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::Int32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::Int64;
  else if constexpr (std::is_same_v<T, float>)
    return DType::Float32;
  else {
    static_assert(std::is_same_v<T, double>, "no dtype has these elements; give a DType and the bytes");
    return DType::Float64;
  }
}

/// A dense, row-major tensor in the host's memory. Copies share the elements.
struct HostTensor {
  /// Borrows the elements of a vector, an array or a span.
  template <class Elements>
  requires std::ranges::contiguous_range<Elements> && std::ranges::borrowed_range<Elements>
  static HostTensor of(Elements&& elements, std::vector<int64_t> sizes) {
    using Element = std::remove_reference_t<std::ranges::range_reference_t<Elements>>;
    using Plain = std::remove_const_t<Element>;
    return {dtype_for<Plain>(),
            std::move(sizes),
            const_cast<Plain*>(std::ranges::data(elements)),
            std::ranges::size(elements) * sizeof(Plain),
            std::is_const_v<Element>,
            nullptr};
  }

  /// Throws unless they are of this type.
  template <class T>
  std::span<const T> elements() const {
    if (dtype_for<T>() != dtype) {
      throw Error(ErrorKind::Type, "elements: the tensor is " + std::string(name_of(dtype)) + ", not " +
                                       std::string(name_of(dtype_for<T>())));
    }
    return {static_cast<const T*>(data), bytes / sizeof(T)};
  }

  DType dtype = DType::Float32;
  std::vector<int64_t> sizes;
  void* data = nullptr;
  size_t bytes = 0;
  bool is_const = false;        // A program that writes to this input then refuses it.
  std::shared_ptr<void> owner;  // Of an output's memory, which outlives the program.
};

/// Bounds on each call. One that exceeds them throws.
struct RunLimits {
  int64_t tensor_bytes = int64_t{1} << 40;  // Of any one tensor, even if fusion never stores it.
  int64_t loop_turns = std::numeric_limits<int64_t>::max();  // Of all `while_loop`s together.
};

struct LoadOptions {
  std::string device = "cpu";
  RunLimits limits;
};

/// The sizes that one dimension of an input may have.
struct DimensionInfo {
  std::string formula;  // As in "384", "batch" or "2*pairs + 1".
  int64_t low, high;
};

struct InputInfo {
  std::string name;
  DType dtype;
  std::vector<DimensionInfo> shape;
  bool is_written;
};

struct OutputInfo {
  std::string name;
  DType dtype;
  int64_t rank;
};

/// A handle: copies share the weights, the plans and any state.
class RUSHLIGHT_API ExportedProgram {
 public:
  /// Reads and verifies the whole file, and does not use it afterwards.
  static ExportedProgram load(const std::string& path, const LoadOptions& options = {});
  static ExportedProgram load_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// The tensors among the module's arguments, in the order of `forward`, and those among its results.
  const std::vector<InputInfo>& inputs() const;
  const std::vector<OutputInfo>& outputs() const;

  /// Inputs that break a guard throw an Error of the kind Value.
  std::vector<HostTensor> run(const std::vector<HostTensor>& inputs) const;
  /// Restarts the program's random numbers, which otherwise differ in each process.
  void manual_seed(uint64_t seed) const;

 private:
  struct Loaded;
  explicit ExportedProgram(std::shared_ptr<Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<Loaded> loaded_;
};

}  // namespace rushlight
