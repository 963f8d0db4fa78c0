#pragma once

#include <string>
#include <vector>

namespace rushlight::gpu {

/// A shared library, loaded for good.
class Library {
 public:
  /// The first of these that the system has, or else that lies in one of `folders`.
  Library(const std::vector<std::string>& names, const std::vector<std::string>& folders);

  explicit operator bool() const { return handle_ != nullptr; }

  /// Null if it lacks the symbol.
  void* find(const char* symbol) const;
  /// Throws, with `mend`, if it lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol, std::string_view mend) const {
    function = reinterpret_cast<Function*>(require(symbol, mend));
  }

  std::string path;
  std::string problem;  // Why none was loaded.

 private:
  void* require(const char* symbol, std::string_view mend) const;

  void* handle_ = nullptr;
};

}  // namespace rushlight::gpu
