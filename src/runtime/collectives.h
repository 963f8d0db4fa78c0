// How a plan reaches other processes: one launch starts a call, and later ones wait for it and copy its
// result.
#pragma once

#include <memory>

#include "base/collective.h"
#include "compiler/target.h"

namespace rushlight {

class Device;

/// A dense tensor, and its place in a call's buffer: runs of `run` elements, `stride` apart, from `offset`.
struct BufferPart {
  void* data;
  Device* device;
  DType dtype;
  int64_t count, offset, run, stride;
};

/// A group of processes. A `slot` names a call from its start until its last part is taken; one that is in
/// use is hidden until then.
class Communicator {
 public:
  virtual ~Communicator() = default;
  /// What the parts leave of the buffer is zero.
  virtual void start(int64_t slot, Collective call, std::span<const BufferPart> parts) = 0;
  virtual void finish(int64_t slot, const BufferPart& part, bool is_last) = 0;
};

/// Gives the number by which plans know it. No number is used twice.
int64_t add_communicator(std::shared_ptr<Communicator> communicator);
void remove_communicator(int64_t number);
/// Throws if it has been removed.
std::shared_ptr<Communicator> communicator_of(int64_t number);

/// Null unless `name` is one of the two halves of a call. The routine's `run` is for the CPU.
const Routine* find_collective_routine(std::string_view name, bool is_on_device);
void run_collective_routine(std::string_view name, std::span<const Array> inputs,
                            std::span<const Array> outputs, IntSpan attributes, Device* device);

}  // namespace rushlight
