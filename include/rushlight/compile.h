#pragma once

#include <functional>
#include <optional>
#include <type_traits>

#include "rushlight/tensor.h"

namespace rushlight {

struct CompileOptions {
  /// Whether reading a value that is not computed yet is an error, instead of splitting the call.
  bool fullgraph = false;
  /// Whether one plan serves all sizes.
  bool dynamic = true;
};

/// Calls `body` while recording its operators, and then runs them as one plan, also if it throws.
RUSHLIGHT_API void call_compiled(const std::function<void()>& body, const CompileOptions& options = {});

/// A function that does what `function` does, with each call's operators fused.
template <class Function>
auto compile(Function function, CompileOptions options = {}) {
  return [function = std::move(function), options]<class... Arguments>(Arguments&&... arguments) {
    using Result = std::invoke_result_t<const Function&, Arguments...>;
    if constexpr (std::is_void_v<Result>) {
      call_compiled([&] { function(std::forward<Arguments>(arguments)...); }, options);
    } else {
      std::optional<Result> result;
      call_compiled([&] { result.emplace(function(std::forward<Arguments>(arguments)...)); }, options);
      return std::move(*result);
    }
  };
}

/// Running totals for the process.
struct CompilerStats {
  int64_t compiles;    // Plans built for compiled calls.
  int64_t kernels;     // Variants of machine code generated.
  int64_t breaks;      // Times that a compiled call needed a value early.
  int64_t cache_hits;  // Compiled calls that found their plan.
  double compile_seconds;
};

RUSHLIGHT_API CompilerStats compiler_stats();

RUSHLIGHT_API int get_num_threads();
RUSHLIGHT_API void set_num_threads(int count);

}  // namespace rushlight
