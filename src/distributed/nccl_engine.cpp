// NCCL's calls may block the host too, so one thread makes them in order, on a stream of the group's own.
// NCCL compares nothing, so each call first exchanges a few words that say what it is.
#include <array>
#include <atomic>
#include <cstring>

#include "backends/gpu/drivers/vendor_libraries.h"
#include "backends/gpu/gpu.h"
#include "distributed/engines.h"
#include "distributed/nccl_api.h"
#include "distributed/worker.h"

namespace rushlight::distributed {
namespace {

constexpr int kOldestNccl = 21000;  // The first with averages and bfloat16.

class Nccl : public nccl::Functions {
 public:
  explicit Nccl(bool is_cuda)
      : library_({is_cuda ? "libnccl.so.2" : "librccl.so.1"}, gpu::vendor::folders_for(is_cuda)) {
    const char* const mend = is_cuda ? "install NCCL 2.10 or later, as with `pip install nvidia-nccl-cu12`"
                                     : "install RCCL 2.10 or later, which comes with ROCm";
    if (!library_) fail("{}: {}", library_.problem, mend);
#define RUSHLIGHT_BIND_NCCL(ours, theirs, ...) library_.bind(ours, #theirs, mend);
    RUSHLIGHT_NCCL_FUNCTIONS(RUSHLIGHT_BIND_NCCL)
    check(version(&release));
    if (release < kOldestNccl) fail("{} is too old; {}", library_.path, mend);
  }

  void check(int status) const {
    if (status != 0) fail("NCCL error {}: {}; NCCL_DEBUG=WARN says more", status, error_text(status));
  }

  int release = 0;

 private:
  gpu::Library library_;
};

int nccl_type(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return nccl::kUInt8;
    case DType::Int8: return nccl::kInt8;
    case DType::Int32: return nccl::kInt32;
    case DType::Int64: return nccl::kInt64;
    case DType::Float16: return nccl::kFloat16;
    case DType::BFloat16: return nccl::kBFloat16;
    case DType::Float32: return nccl::kFloat32;
    case DType::Float64: return nccl::kFloat64;
    default: fail(ErrorKind::NotImplemented, "NCCL cannot reduce {}; use int32", dtype);
  }
}

int nccl_reduction(const Collective& call) {
  using enum Collective::Reduction;
  switch (call.reduction) {
    case Sum: return call.dtype == DType::Bool ? nccl::kMax : nccl::kSum;
    case Average: return nccl::kAverage;
    case Product: return nccl::kProduct;
    case Min: return nccl::kMin;
    case Max: return nccl::kMax;
    default: fail(ErrorKind::NotImplemented, "NCCL has no bitwise reductions; use the backend 'gloo'");
  }
}

/// What the engine's thread uses. It may outlast the engine.
class NcclLink {
 public:
  NcclLink(const gpu::Gpu& gpu, const EngineSetup& setup)
      : driver(gpu.dialect), api_(driver.is_cuda), index_(gpu.index), rank_(setup.rank), ranks_(setup.ranks) {
    select_device();
    driver.check(driver.create_stream(&stream_, driver[gpu::vendor::kNonBlocking], 0), "create a stream");
    driver.check(driver.allocate(&words_, 2 * ranks_.size() * sizeof(int64_t)), "allocate memory");
    if (rank_ == 0) {
      api_.check(api_.unique_id(&id_));
      setup.publish("id", {id_.bytes, sizeof(id_)});
    }
    setup.fetch("id").copy(id_.bytes, sizeof(id_));
  }

  void select_device() {
    if (int device = 0; driver.is_cuda && !context_) {
      driver.check(driver.device(&device, index_), "find a device");
      driver.check(driver.retain_context(&context_, device), "open a device");
    }
    driver.check(driver.is_cuda ? driver.set_context(context_) : driver.set_device(index_),
                 "select a device");
  }

  /// `ready` is an event, which follows the copies into the transfer's memory.
  void run(const Transfer& transfer, void* ready, Outcome& outcome) {
    if (!communicator_ && !is_aborted_) {
      select_device();
      void* joined = nullptr;
      api_.check(api_.join(&joined, size(), id_, rank_));
      communicator_ = joined;
    }
    const Collective& call = transfer.call;
    call.is_pairwise() ? compare_pair(call) : compare_calls(transfer);
    if (call.kind == Collective::Kind::AllToAll) compare_counts(call);
    driver.check(driver.hold_stream(stream_, ready, 0), "order two streams");
    if (call.count > 0 || call.kind == Collective::Kind::AllToAll) move(transfer);
    driver.check(driver.wait_for_stream(stream_), "wait for a stream");
    driver.destroy_event(ready);
    communicator();  // An aborted call ends too.
    outcome.source = call.root;
  }

  void abort() {
    is_aborted_ = true;
    if (void* open = communicator_.exchange(nullptr)) api_.abort(open);
  }

  const gpu::vendor::Driver driver;

 private:
  int size() const { return static_cast<int>(ranks_.size()); }
  void* communicator() const {
    void* const open = communicator_;
    if (!open || is_aborted_) fail("the group was aborted");
    return open;
  }

  /// Puts `words` on the device, calls `body` with their place, and brings them back.
  template <class Body>
  void exchange(std::span<int64_t> words, const Body& body) {
    driver.check(driver.upload(words_, words.data(), words.size_bytes(), stream_), "copy memory");
    body(static_cast<int64_t*>(words_));
    driver.check(driver.download(words.data(), words_, words.size_bytes(), stream_), "copy memory");
    driver.check(driver.wait_for_stream(stream_), "wait for a stream");
  }

  void compare_calls(const Transfer& transfer) {
    std::array<int64_t, 2> extremes{transfer.fingerprint, -int64_t{transfer.fingerprint}};
    exchange(extremes, [&](int64_t* words) {
      api_.check(
          api_.all_reduce(words, words, extremes.size(), nccl::kInt64, nccl::kMax, communicator(), stream_));
    });
    if (extremes[0] != -extremes[1]) fail("the ranks' calls differ");
  }

  void compare_pair(const Collective& call) {
    const int64_t own = label_of(call.dtype, call.count);
    std::array<int64_t, 1> label{own};
    exchange(label,
             [&](int64_t* word) { pass(call.kind == Collective::Kind::Send, word, sizeof(own), call.root); });
    if (label[0] != own) throw Disagreement(wrong_label(ranks_[call.root], label[0], ranks_[rank_], own));
  }

  void compare_counts(const Collective& call) {
    std::vector<int64_t> counts = call.sends;
    counts.resize(2 * ranks_.size());
    exchange(counts, [&](int64_t* words) {
      in_batch([&](int peer) {
        pass(true, words + peer, sizeof(int64_t), peer);
        pass(false, words + size() + peer, sizeof(int64_t), peer);
      });
    });
    for (int peer = 0; peer < size(); ++peer) {
      if (counts[size() + peer] == call.receives[peer]) continue;
      throw Disagreement(wrong_label(ranks_[peer], label_of(call.dtype, counts[size() + peer]), ranks_[rank_],
                                     label_of(call.dtype, call.receives[peer])));
    }
  }

  void pass(bool sends, void* data, size_t bytes, int64_t peer) {
    const int other = static_cast<int>(peer);
    if (bytes == 0) return;
    api_.check(sends ? api_.send(data, bytes, nccl::kUInt8, other, communicator(), stream_)
                     : api_.receive(data, bytes, nccl::kUInt8, other, communicator(), stream_));
  }

  template <class Body>
  void in_batch(const Body& for_peer) {
    api_.check(api_.begin_batch());
    for (int peer = 0; peer < size(); ++peer) for_peer(peer);
    api_.check(api_.end_batch());
  }

  void move(const Transfer& transfer) {
    using enum Collective::Kind;
    const Collective& call = transfer.call;
    std::byte *input = transfer.input, *output = transfer.output;
    const size_t item = item_size(call.dtype), count = call.count, bytes = count * item;
    const int root = static_cast<int>(call.root);
    const int type = call.reduces() ? nccl_type(call.dtype) : nccl::kUInt8, how = nccl_reduction(call);
    void* const open = communicator();
    switch (call.kind) {
      case AllReduce: return api_.check(api_.all_reduce(input, output, count, type, how, open, stream_));
      case Reduce: return api_.check(api_.reduce(input, output, count, type, how, root, open, stream_));
      case ReduceScatter:
        return api_.check(api_.reduce_scatter(input, output, count / size(), type, how, open, stream_));
      case Broadcast: return api_.check(api_.broadcast(input, output, bytes, type, root, open, stream_));
      case AllGather: return api_.check(api_.all_gather(input, output, bytes, type, open, stream_));
      case Scatter:
        return in_batch([&](int peer) {
          if (rank_ == root) pass(true, input + peer * (bytes / size()), bytes / size(), peer);
          if (peer == root) pass(false, output, bytes / size(), root);
        });
      case Gather:
        return in_batch([&](int peer) {
          if (peer == root) pass(true, input, bytes, root);
          if (rank_ == root) pass(false, output + peer * bytes, bytes, peer);
        });
      case AllToAll:
        return in_batch([&](int peer) {
          pass(true, std::exchange(input, input + call.sends[peer] * item), call.sends[peer] * item, peer);
          pass(false, std::exchange(output, output + call.receives[peer] * item), call.receives[peer] * item,
               peer);
        });
      case Send:
      case Receive: return pass(call.kind == Send, input, bytes, root);
      case Barrier: return;
    }
  }

  const Nccl api_;
  const int index_, rank_;
  const std::vector<int> ranks_;
  nccl::UniqueId id_{};
  void *context_ = nullptr, *stream_ = nullptr, *words_ = nullptr;
  std::atomic<void*> communicator_ = nullptr;
  std::atomic<bool> is_aborted_ = false;
};

class NcclEngine final : public Engine {
 public:
  NcclEngine(gpu::Gpu& gpu, const EngineSetup& setup)
      : gpu_(gpu), link_(std::make_shared<NcclLink>(gpu, setup)) {}
  NcclEngine(const NcclEngine&) = delete;
  NcclEngine& operator=(const NcclEngine&) = delete;
  // Nothing is under way any more, and unlike ncclCommDestroy this waits for no other rank.
  ~NcclEngine() override { link_->abort(); }

  Device* device() const override { return &gpu_; }
  void abort() override { link_->abort(); }

  std::shared_ptr<Progress> start(Transfer transfer) override {
    const gpu::vendor::Driver& driver = link_->driver;
    void* ready = nullptr;
    link_->select_device();
    driver.check(driver.create_event(&ready, driver[gpu::vendor::kUntimed]), "create an event");
    driver.check(driver.record_event(ready, gpu_.current_stream().use()), "record an event");
    return worker_.add(
        [link = link_, transfer, ready](Outcome& outcome) { link->run(transfer, ready, outcome); });
  }

 private:
  gpu::Gpu& gpu_;
  std::shared_ptr<NcclLink> link_;
  Worker worker_;
};

}  // namespace

std::unique_ptr<Engine> open_nccl(Device& device, const EngineSetup& setup) {
  ensure(device.kind == DeviceKind::Cuda, "NCCL is opened for the device cuda");
  return std::make_unique<NcclEngine>(static_cast<gpu::Gpu&>(device), setup);
}

int nccl_version(bool is_cuda) { return Nccl(is_cuda).release; }

}  // namespace rushlight::distributed
