// What the executor and tensors ask of a GPU. Wherever a Device* may be null, null is the CPU.
#pragma once

#include <deque>
#include <map>

#include "compiler/target.h"
#include "runtime/device_memory.h"

namespace rushlight {

enum class DeviceKind : uint8_t { Cpu, Cuda, OpenCl, Xla };
inline constexpr std::string_view kDeviceKindNames[] = {"cpu", "cuda", "opencl", "xla"};

/// Something of a driver's own, such as a stream or an event.
using Handle = void*;

/// The end of the work that a stream had when this was made.
class Event {
 public:
  explicit Event(Stream& stream, bool is_timed = false);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  bool is_done() const;
  void wait() const;
  /// Both must be timed, and on one device. It waits for them.
  double milliseconds_until(const Event& later) const;

 private:
  friend class Stream;

  Device& device_;
  Handle handle_;
};

/// A queue of work, which runs in order. It lasts as long as the process.
class Stream {
 public:
  Stream(Device& device, int id, int priority);

  /// For giving it work.
  Handle use() {
    has_new_work_ = true;
    return handle_;
  }
  void wait();
  bool is_idle();
  /// Holds back its later work.
  void follow(const Event& event);

  Device& device;
  const int id, priority;

 private:
  Handle handle_;
  bool has_new_work_ = false;  // Since `end_`.
  std::unique_ptr<Event> end_;
};

class Device {
 public:
  enum class Copy : uint8_t { Upload, Download, Within };

  Device(DeviceKind kind, int index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// Its Launchables only list their work, on the current stream.
  virtual const Target& target(bool is_compiled) = 0;
  /// Starts what they have listed. The list is empty afterwards, even if this throws.
  virtual void submit() = 0;
  virtual void discard_listed() noexcept = 0;

  /// This thread's.
  Stream& current_stream();
  void set_current_stream(Stream& stream);
  /// Number 0 is the default.
  Stream& stream(int id);
  /// Beyond a limit, earlier streams are handed out again.
  Stream& another_stream(int priority);
  bool has_several_streams() const { return streams_.size() > 1; }
  void wait_for_all();

  /// Returns as soon as `from` may change.
  void upload(void* to, const void* from, size_t bytes);
  void download(void* to, const void* from, size_t bytes);
  /// Only starts the copy. The host's side must be pinned, and `pinned` is kept until the copy ends.
  std::shared_ptr<Event> copy_pinned(Copy kind, void* to, const void* from, size_t bytes,
                                     std::shared_ptr<void> pinned);
  void copy_within(void* to, const void* from, size_t bytes);

  /// Host memory that the device can copy by itself.
  std::shared_ptr<void> pinned_memory(size_t bytes);
  static bool is_pinned(const std::shared_ptr<void>& owner);
  /// Gives all cached memory back to the driver.
  void empty_cache();

  /// Throws in a forked child, which has lost the driver's threads.
  static void require_own_process();
  static bool is_own_process();

  const DeviceKind kind;
  const int index;
  DeviceAllocator allocator{*this};

  // The driver's side.

  /// Null if there is no room.
  virtual void* obtain(size_t bytes) = 0;
  virtual void give_back(void* memory) = 0;
  /// Free and total bytes.
  virtual std::pair<size_t, size_t> memory_left() = 0;

  /// Whether its addresses only stand for buffers that the driver holds. Each value then needs an allocation
  /// of its own, the device must hear of each, and its launches take their numbers from the host.
  virtual bool has_opaque_memory() const { return false; }
  virtual void note_allocated(std::byte* /*address*/, size_t /*bytes*/) {}
  virtual void note_freed(std::byte* /*address*/) noexcept {}

 protected:
  friend class Event;
  friend class Stream;

  virtual void* obtain_pinned(size_t bytes) = 0;
  virtual void give_back_pinned(void* memory) = 0;
  virtual void start_copy(Copy kind, void* to, const void* from, size_t bytes, Handle stream) = 0;
  virtual Handle create_stream(int priority) = 0;
  virtual void wait_for_stream(Handle stream) = 0;
  virtual void hold_stream(Handle stream, Handle event) = 0;
  virtual Handle record_event(Handle stream, bool is_timed) = 0;
  virtual void destroy_event(Handle event) noexcept = 0;
  virtual bool is_event_done(Handle event) = 0;
  virtual void wait_for_event(Handle event) = 0;
  virtual double milliseconds_between(Handle first, Handle second) = 0;

 private:
  struct PinnedReturn;

  void release_copied(size_t most_left);

  const size_t number_;  // Among all devices.
  std::deque<Stream> streams_;
  size_t streams_reused_ = 0;
  std::multimap<size_t, void*> spare_pinned_;
  std::deque<std::pair<std::shared_ptr<Event>, std::shared_ptr<void>>> copying_;
};

/// As in "cuda:0".
std::string name_of(const Device* device);

/// Until it is set, every tensor is on the CPU, and nothing needs to ask.
inline bool is_any_device_used = false;

/// Set once a driver is in use that lets go of the lock by which threads take turns in the library. It
/// returns when no other thread is inside that driver.
inline void (*wait_for_turn)() = nullptr;

/// Makes a stream current while it lives.
class StreamScope {
 public:
  explicit StreamScope(Stream* stream) : outer_(stream ? &stream->device.current_stream() : nullptr) {
    if (stream) stream->device.set_current_stream(*stream);
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope() {
    if (outer_) outer_->device.set_current_stream(*outer_);
  }

 private:
  Stream* outer_;
};

}  // namespace rushlight
