#include "runtime/device.h"

#include <pthread.h>

#include <bit>

namespace rushlight {
namespace {

constexpr size_t kMostStreamsOfOnePriority = 32;
// Smaller uploads pass through pinned memory, so that the host need not wait for the stream.
constexpr size_t kMostStagedBytes = size_t{1} << 20;
constexpr size_t kMostCopiesUnderWay = 256;

size_t device_count = 0;
bool is_forked_child = false;
thread_local SmallVector<Stream*, 8> current_streams;  // By device.

}  // namespace

Event::Event(Stream& stream, bool is_timed) : device_(stream.device) {
  Device::require_own_process();
  handle_ = device_.record_event(stream.use(), is_timed);
}

Event::~Event() {
  if (!is_forked_child) device_.destroy_event(handle_);
}

bool Event::is_done() const {
  Device::require_own_process();
  return device_.is_event_done(handle_);
}

void Event::wait() const {
  Device::require_own_process();
  device_.wait_for_event(handle_);
}

double Event::milliseconds_until(const Event& later) const {
  if (&later.device_ != &device_)
    fail("elapsed_time: the events are on {} and {}", name_of(&device_), name_of(&later.device_));
  wait();
  later.wait();
  return device_.milliseconds_between(handle_, later.handle_);
}

Stream::Stream(Device& device, int id, int priority)
    : device(device), id(id), priority(priority), handle_(device.create_stream(priority)) {}

void Stream::wait() {
  Device::require_own_process();
  device.wait_for_stream(handle_);
  has_new_work_ = false;
  end_.reset();
}

bool Stream::is_idle() {
  if (has_new_work_) end_ = std::make_unique<Event>(*this);
  has_new_work_ = false;
  return !end_ || end_->is_done();
}

void Stream::follow(const Event& event) {
  Device::require_own_process();
  &event.device_ == &device ? device.hold_stream(use(), event.handle_) : event.wait();
}

Device::Device(DeviceKind kind, int index) : kind(kind), index(index), number_(device_count++) {
  if (number_ == 0) pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

bool Device::is_own_process() { return !is_forked_child; }

void Device::require_own_process() {
  if (!is_forked_child) return;
  fail(
      "a GPU or XLA device cannot be used in a forked child of a process that has opened one; use the "
      "'spawn' start "
      "method, or keep the child's tensors on the CPU");
}

Stream& Device::current_stream() {
  return number_ < current_streams.size() && current_streams[number_] ? *current_streams[number_] : stream(0);
}

void Device::set_current_stream(Stream& stream) {
  if (current_streams.size() <= number_) current_streams.resize(number_ + 1, nullptr);
  current_streams[number_] = &stream;
}

Stream& Device::stream(int id) {
  if (streams_.empty()) {
    require_own_process();
    streams_.emplace_back(*this, 0, 0);
    is_any_device_used = true;
  }
  if (id < 0 || id >= std::ssize(streams_)) fail(ErrorKind::Value, "{} has no stream {}", name_of(this), id);
  return streams_[id];
}

Stream& Device::another_stream(int priority) {
  require_own_process();
  priority = std::clamp(priority, -1, 0);
  std::vector<Stream*> alike;
  stream(0);
  for (Stream& other : streams_) {
    if (other.id != 0 && other.priority == priority) alike.push_back(&other);
  }
  if (alike.size() == kMostStreamsOfOnePriority) return *alike[streams_reused_++ % alike.size()];
  return streams_.emplace_back(*this, static_cast<int>(streams_.size()), priority);
}

void Device::wait_for_all() {
  for (Stream& each : streams_) each.wait();
  copying_.clear();
}

void Device::upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  require_own_process();
  if (has_opaque_memory()) return start_copy(Copy::Upload, to, from, bytes, nullptr);
  if (bytes > kMostStagedBytes) {
    start_copy(Copy::Upload, to, from, bytes, current_stream().use());
    return current_stream().wait();
  }
  const std::shared_ptr<void> staged = pinned_memory(bytes);
  std::memcpy(staged.get(), from, bytes);
  copy_pinned(Copy::Upload, to, staged.get(), bytes, staged);
}

void Device::download(void* to, const void* from, size_t bytes) {
  require_own_process();
  if (bytes > 0) start_copy(Copy::Download, to, from, bytes, current_stream().use());
  current_stream().wait();
}

std::shared_ptr<Event> Device::copy_pinned(Copy kind, void* to, const void* from, size_t bytes,
                                           std::shared_ptr<void> pinned) {
  require_own_process();
  if (bytes > 0) start_copy(kind, to, from, bytes, current_stream().use());
  return copying_.emplace_back(std::make_shared<Event>(current_stream()), std::move(pinned)).first;
}

void Device::copy_within(void* to, const void* from, size_t bytes) {
  require_own_process();
  if (bytes > 0) start_copy(Copy::Within, to, from, bytes, current_stream().use());
}

void Device::release_copied(size_t most_left) {
  while (!copying_.empty() && (copying_.size() > most_left || copying_.front().first->is_done())) {
    copying_.front().first->wait();
    copying_.pop_front();
  }
}

struct Device::PinnedReturn {
  void operator()(void* memory) const { device.spare_pinned_.emplace(bytes, memory); }

  Device& device;
  size_t bytes;
};

std::shared_ptr<void> Device::pinned_memory(size_t bytes) {
  constexpr size_t kSmallest = 4096, kSizesPerDoubling = 4;
  require_own_process();
  release_copied(kMostCopiesUnderWay);
  const size_t step = std::max(std::bit_floor(bytes) / kSizesPerDoubling, kSmallest);
  bytes = std::max((bytes + step - 1) / step * step, kSmallest);
  if (const auto spare = spare_pinned_.extract(bytes)) return {spare.mapped(), PinnedReturn{*this, bytes}};
  void* memory = obtain_pinned(bytes);
  if (!memory) {
    empty_cache();
    memory = obtain_pinned(bytes);
  }
  if (!memory) fail(ErrorKind::OutOfMemory, "not enough memory: tried to pin {} bytes", bytes);
  return {memory, PinnedReturn{*this, bytes}};
}

bool Device::is_pinned(const std::shared_ptr<void>& owner) {
  return std::get_deleter<PinnedReturn>(owner) != nullptr;
}

void Device::empty_cache() {
  wait_for_all();
  allocator.release_free_segments();
  for (const auto& [bytes, memory] : std::exchange(spare_pinned_, {})) give_back_pinned(memory);
}

std::string name_of(const Device* device) {
  return device ? fmt::format("{}:{}", kDeviceKindNames[static_cast<int>(device->kind)], device->index)
                : "cpu";
}

}  // namespace rushlight
