#pragma once

#include <optional>

#include "compiler/plan.h"
#include "compiler/target.h"
#include "runtime/device.h"

namespace rushlight {

/// The caller's side of a plan that learns some of its sizes from its data.
class SizeReader {
 public:
  virtual ~SizeReader() = default;
  /// Takes the next such size, and gives all the run-time integers again.
  virtual IntSpan learn(int64_t size) = 0;
  virtual void* allocate_output(size_t index) = 0;
};

/// A plan made ready for a target. It keeps what it worked out for the last sizes, so only one thread uses
/// it at a time.
class Executor {
 public:
  /// On a device, the last `number_count` inputs are still given as Bits on the host, one after another.
  Executor(Plan plan, const Target& target, Device* device = nullptr, size_t number_count = 0);

  const Plan& plan() const { return plan_; }

  /// Checks the guards against the run-time integers and, if they hold, prepares to run with them.
  bool bind(IntSpan integers);

  /// `buffers` has `plan().buffer_count()` places, with the inputs and fresh outputs filled in. If this
  /// throws, `finished` tells which outputs are whole; no write after the failure has been made.
  void run(std::span<void*> buffers);
  /// The same for a plan that reads sizes. Only the inputs are filled in; other memory is allocated at its
  /// first use. False if a size that it read breaks a guard.
  bool run_reading_sizes(std::span<void*> buffers, SizeReader& reader);
  bool finished(size_t output) const { return plan_.output_launches[output] < launches_done_; }

 private:
  struct Step {
    std::unique_ptr<Launchable> launchable;
    size_t first_parameter;
    bool needs_host;  // A device must start the launches before it.
  };

  void launch(size_t index, std::span<void* const> buffers);
  void run_on_device(std::span<void*> buffers);
  void send_numbers(std::span<void*> numbers);
  void commit_finished(std::span<void* const> buffers);

  Plan plan_;
  std::vector<Step> steps_;
  bool is_bound_ = false;
  std::vector<int64_t> slots_, parameters_;
  std::vector<size_t> arena_offsets_;  // Ends with the arena's size.
  std::vector<void*> launch_buffers_;
  int32_t launches_done_ = 0;

  Device* device_;
  std::vector<Bits> sent_numbers_;
  DeviceMemory numbers_;
  const Stream* numbers_stream_ = nullptr;
};

}  // namespace rushlight
