// A program as a StableHLO module for other tools: its tensors have their own shapes, and sizes stay
// symbolic.
#pragma once

#include <string>

#include "compiler/program.h"

namespace rushlight::xla {

/// What a program's symbols and numbers are, in terms of the symbols of the `outer` trace that recorded it.
struct Bindings {
  /// An input that is a view of an earlier, contiguous one, and so is no parameter.
  struct View {
    size_t source;
    Size offset;
  };

  SizeEnv& outer;
  std::vector<Size> integers;
  std::vector<Size> numbers;  // For the program's last inputs. A real's formula gives its bits.
  std::unordered_map<size_t, View> views;
};

struct Standalone {
  /// A symbol of the outer trace that is no size of an input.
  struct Scalar {
    std::string name;
    DType dtype;
    Bits value;
  };

  std::string text;
  std::vector<Scalar> scalars;
};

/// `main` takes the tensors and then the scalars. It gives the outputs, and then whether all guards and
/// checks held.
Standalone standalone_module(const Program& program, SizeEnv& sizes, const Bindings& bindings);

}  // namespace rushlight::xla
