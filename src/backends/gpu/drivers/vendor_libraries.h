// NVIDIA's or AMD's driver, compiler and BLAS. Each constructor loads one, or throws what to install.
#pragma once

#include "backends/gpu/drivers/library.h"
#include "backends/gpu/drivers/vendor_api.h"
#include "backends/gpu/recipe.h"

namespace rushlight::gpu::vendor {

/// Where to look for a vendor's libraries, after the system's places.
std::vector<std::string> folders_for(bool is_cuda);

class Driver : public DriverFunctions {
 public:
  explicit Driver(Dialect dialect);

  int operator[](Constant constant) const { return is_cuda ? constant.cuda : constant.hip; }
  /// Throws unless `status` is success.
  void check(int status, const char* doing) const;

  const bool is_cuda;
  Library library;
  int major = 0, minor = 0, whole_version = 0;
};

class Compiler : CompilerFunctions {
 public:
  /// `release` is the driver's major version, or 0 for any.
  Compiler(Dialect dialect, int release);

  std::vector<std::string> options_for(const std::string& architecture) const;
  /// Throws with the log.
  std::string run(const std::string& source, const std::vector<std::string>& options) const;

  const bool is_cuda;
  Library library;
  std::string description;
};

class Blas : BlasFunctions {
 public:
  Blas(const Driver& driver, const std::string& architecture);

  /// Null if the library refuses. The device must be current.
  void* handle_for(void* stream, void* workspace, size_t bytes) const;
  /// Gives the library's status.
  int multiply(void* handle, const Gemm& gemm, IntSpan pointers) const;

  Library library;

 private:
  const Driver& driver_;
};

}  // namespace rushlight::gpu::vendor
