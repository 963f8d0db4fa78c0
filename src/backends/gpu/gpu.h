// What all GPUs share: turning a plan's launches into commands, and getting their kernels compiled.
#pragma once

#include <list>
#include <optional>
#include <unordered_map>

#include "backends/gpu/recipe.h"
#include "runtime/device.h"

namespace rushlight::gpu {

/// What `use_deterministic_algorithms` sets: floating sums are then never added atomically.
inline bool is_deterministic = false;

struct Properties {
  std::string name, architecture;
  int64_t total_bytes = 0, compute_units = 1, warp_size = 0, major = 0, minor = 0;
  bool is_gpu = true;  // OpenCL also offers processors.
};

/// A command with real addresses.
struct Launching {
  Handle function;  // Null for a Gemm.
  int64_t first_block, blocks;
  IntSpan pointers, integers;
};

class Gpu : public Device {
 public:
  Gpu(DeviceKind kind, int index, Dialect dialect);

  const Target& target(bool is_compiled) final { return *targets_[is_compiled ? 1 : 0]; }
  void submit() final;
  void discard_listed() noexcept final;
  /// The recipe must last until the next `submit`.
  void list(const Recipe& recipe, std::span<void* const> buffers);

  /// Whether a vendor's library multiplies matrices of this dtype. The first call loads it.
  virtual bool has_gemm(DType /*dtype*/) { return false; }

  Properties properties;
  const Dialect dialect;
  int64_t graph_replays = 0;

 protected:
  /// All that a binary depends on but its source: the compiler's version, its target and its options.
  virtual std::string compiler_identity() = 0;
  /// Several threads may call this at once. Throws with the compiler's log.
  virtual std::string compile(const std::string& source) = 0;
  virtual bool compiles_in_parallel() const { return true; }
  /// Null if the driver refuses the binary, or the module lacks the function.
  virtual Handle load_module(const std::string& binary) = 0;
  virtual Handle find_function(Handle module, const std::string& name) = 0;
  virtual void launch(const Launching& launching, Handle stream) = 0;
  virtual void end_launches(Handle /*stream*/) {}

  /// Records what `body` launches, without running it. Null if the driver cannot.
  virtual Handle capture(Handle /*stream*/, const std::function<void()>& /*body*/) { return nullptr; }
  virtual void launch_graph(Handle /*graph*/, Handle /*stream*/) {}
  virtual void destroy_graph(Handle /*graph*/) {}
  bool has_graphs_ = false;

 private:
  struct Listed {
    const Recipe* recipe;
    size_t first_buffer;
  };
  struct Replay {
    std::vector<int64_t> words;
    Handle graph = nullptr;
    int sightings = 0;
    uint64_t last_use = 0;
  };

  // kernels.cpp
  Handle& function_of(const Code& code);
  void provide_functions(std::vector<const Code*> codes);
  void load_cached(std::span<const Code* const> codes, const std::vector<std::string>& keys);
  void compile_together(std::span<const Code* const> codes);
  std::string key_for(const Code& code);

  // gpu.cpp
  size_t resolve(const std::byte* scratch, const std::byte* tables);
  void launch_resolved(Handle stream);
  Handle graph_for_resolved(Handle stream);

  std::unique_ptr<Target> targets_[2];
  std::vector<Listed> listed_;
  std::vector<void*> listed_buffers_;
  /// For each command: its function, its numbers of blocks, pointers and integers, and then those.
  std::vector<int64_t> resolved_;
  std::unordered_map<uint64_t, Replay> replays_;
  uint64_t replay_clock_ = 0;

  std::vector<Handle> functions_;                    // By the code's number.
  std::unordered_map<std::string, Handle> modules_;  // By their keys in the cache.
  std::string identity_;
};

std::unique_ptr<Target> make_target(Gpu& gpu, bool is_compiled);

}  // namespace rushlight::gpu
