// Gloo's calls block, so one thread runs a group's collectives in order, and each send or receive has its
// own.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>

#include <map>
#include <numeric>
#include <thread>

#include "base/element.h"
#include "distributed/gloo/reductions.h"
#include "distributed/worker.h"
#include "rushlight/export.h"

namespace rushlight::distributed {
namespace {

using Kind = Collective::Kind;
using Context = std::shared_ptr<gloo::Context>;

// The group keeps the time, since only it knows who is compiling.
constexpr std::chrono::milliseconds kNever = std::chrono::hours(24 * 365 * 10);
// Gloo's own collectives have small numbers in a slot's top byte.
constexpr uint64_t kLabelSlots = uint64_t{0x70} << 56, kDataSlots = uint64_t{0x71} << 56;

class Rendezvous : public gloo::rendezvous::Store {
 public:
  explicit Rendezvous(const EngineSetup& setup) : setup_(setup) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    setup_.publish(key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value = setup_.fetch(key);
    return {value.begin(), value.end()};
  }
  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}  // `get` waits.

 private:
  const EngineSetup& setup_;
};

/// What the threads share. They may outlast the engine.
struct Connections {
  template <class Options>
  Options options_for(const Transfer& transfer) const {
    Options options(context);
    options.setTag(transfer.fingerprint);
    return options;
  }

  template <class Options>
  Options reduction_of(const Transfer& transfer) const {
    const Collective& call = transfer.call;
    auto options = options_for<Options>(transfer);
    visit_dtype(call.dtype,
                [&]<class T>(T) { options.setOutput(reinterpret_cast<T*>(transfer.input), call.count); });
    options.setReduceFunction(combiner_for(call.reduction, call.dtype));
    return options;
  }

  void reduce(const Transfer& transfer) const {
    const Collective& call = transfer.call;
    if (call.kind == Kind::Reduce) {
      auto options = reduction_of<gloo::ReduceOptions>(transfer);
      options.setRoot(static_cast<int>(call.root));
      gloo::reduce(options);
    } else {
      // Gloo's reduce-scatter is bound to one buffer for good, so this is an all-reduce too.
      gloo::allreduce(reduction_of<gloo::AllreduceOptions>(transfer));
    }
    const int64_t kept = call.kind == Kind::ReduceScatter ? call.count / context->size : call.count;
    if (call.reduction == Collective::Reduction::Average)
      divide_all(transfer.output, kept, call.dtype, context->size);
  }

  void all_to_all(const Transfer& transfer) const {
    const Collective& call = transfer.call;
    // Gloo ends the process if a message is longer than its receiver expects.
    std::vector<int64_t> sends = call.sends, receives = call.receives, offered(sends.size());
    auto counts = options_for<gloo::AlltoallOptions>(transfer);
    counts.setInput(sends.data(), sends.size());
    counts.setOutput(offered.data(), offered.size());
    gloo::alltoall(counts);
    for (size_t peer = 0; peer < sends.size(); ++peer) {
      require_label(peer, label_of(call.dtype, offered[peer]), label_of(call.dtype, receives[peer]));
      sends[peer] *= item_size(call.dtype);
      receives[peer] *= item_size(call.dtype);
    }
    auto options = options_for<gloo::AlltoallvOptions>(transfer);
    options.setInput(transfer.input, sends);
    options.setOutput(transfer.output, receives);
    gloo::alltoallv(options);
  }

  void run(const Transfer& transfer) const {
    const Collective& call = transfer.call;
    const size_t bytes = call.count * item_size(call.dtype), size = context->size;
    const int root = static_cast<int>(call.root);
    if (call.kind == Kind::AllToAll) return all_to_all(transfer);
    if (bytes == 0) {
      auto options = options_for<gloo::BarrierOptions>(transfer);
      gloo::barrier(options);
    } else if (call.reduces()) {
      reduce(transfer);
    } else if (call.kind == Kind::Broadcast) {
      auto options = options_for<gloo::BroadcastOptions>(transfer);
      options.setRoot(root);
      options.setOutput(transfer.output, bytes);
      gloo::broadcast(options);
    } else if (call.kind == Kind::AllGather) {
      auto options = options_for<gloo::AllgatherOptions>(transfer);
      options.setOutput(transfer.output, bytes * size);
      gloo::allgather(options);
    } else if (call.kind == Kind::Gather) {
      auto options = options_for<gloo::GatherOptions>(transfer);
      options.setRoot(root);
      options.setInput(transfer.input, bytes);
      if (root == context->rank) options.setOutput(transfer.output, bytes * size);
      gloo::gather(options);
    } else {
      auto options = options_for<gloo::ScatterOptions>(transfer);
      std::vector<std::byte*> parts;
      while (parts.size() < size) parts.push_back(transfer.input + parts.size() * (bytes / size));
      options.setRoot(root);
      if (root == context->rank) options.setInputs(parts, bytes / size);
      options.setOutput(transfer.output, bytes / size);
      gloo::scatter(options);
    }
  }

  void require_label(size_t sender, int64_t sent, int64_t expected) const {
    if (sent != expected)
      throw Disagreement(wrong_label(ranks[sender], sent, ranks[context->rank], expected));
  }

  Context context;
  std::vector<int> ranks;
};

/// A send or a receive. Its label comes first, and says in which slot the data follows.
class PairTask : public Task {
 public:
  PairTask(Transfer given, std::shared_ptr<Connections> connections, int64_t number)
      : transfer_(std::move(given)),
        connections_(std::move(connections)),
        words_{label_of(transfer_.call.dtype, transfer_.call.count), number},
        label_(connections_->context->createUnboundBuffer(words_, sizeof(words_))),
        data_(connections_->context->createUnboundBuffer(
            transfer_.input, transfer_.call.count * item_size(transfer_.call.dtype))) {}

  /// On the caller's thread, so that messages keep their order.
  void post() {
    const Collective& call = transfer_.call;
    const uint64_t slot = kLabelSlots | static_cast<uint32_t>(call.tag);
    const int peer = static_cast<int>(call.root);
    if (call.kind == Kind::Send) {
      label_->send(peer, slot);
      data_->send(peer, kDataSlots | words_[1]);
    } else if (peer != Collective::kAnyRank) {
      label_->recv(peer, slot);
    } else {
      std::vector<int> others(connections_->context->size);
      std::iota(others.begin(), others.end(), 0);
      std::erase(others, connections_->context->rank);
      label_->recv(others, slot);
    }
  }

  void complete(Outcome& outcome) {
    const Collective& call = transfer_.call;
    if (call.kind == Kind::Send) {
      label_->waitSend(kNever);
      data_->waitSend(kNever);
      return;
    }
    int source = 0;
    label_->waitRecv(&source, kNever);
    outcome.source = source;
    connections_->require_label(source, words_[0], label_of(call.dtype, call.count));
    data_->recv(source, kDataSlots | words_[1]);
    data_->waitRecv(kNever);
  }

 private:
  const Transfer transfer_;
  std::shared_ptr<Connections> connections_;
  int64_t words_[2];
  std::unique_ptr<gloo::transport::UnboundBuffer> label_, data_;
};

/// Each has a thread, so groups share them.
std::shared_ptr<gloo::transport::Device>& device_at(const std::string& address) {
  static auto& devices = *new std::map<std::string, std::shared_ptr<gloo::transport::Device>>;
  gloo::transport::tcp::attr wanted;
  wanted.hostname = address;
  if (!devices[address]) devices[address] = gloo::transport::tcp::CreateDevice(wanted);
  return devices[address];
}

class GlooEngine final : public Engine {
 public:
  explicit GlooEngine(const EngineSetup& setup) {
    const auto context = std::make_shared<gloo::rendezvous::Context>(setup.rank, setup.size());
    Rendezvous rendezvous(setup);
    context->setTimeout(std::chrono::ceil<std::chrono::milliseconds>(setup.timeout));
    context->connectFullMesh(rendezvous, device_at(setup.address));
    context->setTimeout(kNever);
    connections_->context = context;
    connections_->ranks = setup.ranks;
  }

  Device* device() const override { return nullptr; }

  std::shared_ptr<Progress> start(Transfer transfer) override {
    if (transfer.call.is_pairwise()) return start_pair(std::move(transfer));
    return worker_.add([connections = connections_, transfer](Outcome&) { connections->run(transfer); });
  }

  void abort() override try {
    // A timeout is Gloo's one public way to wake all that wait on a context.
    char nothing = 0;
    connections_->context->createUnboundBuffer(&nothing, 1)->waitRecv(std::chrono::milliseconds(1));
  } catch (const std::exception&) {
    return;
  }

 private:
  std::shared_ptr<Progress> start_pair(Transfer transfer) {
    const auto task = std::make_shared<PairTask>(std::move(transfer), connections_, ++pairs_started_);
    try {
      task->post();
    } catch (const gloo::Exception&) {
      task->perform([](Outcome&) { throw; });
      return task;
    }
    std::thread([task] { task->perform([&](Outcome& outcome) { task->complete(outcome); }); }).detach();
    return task;
  }

  std::shared_ptr<Connections> connections_ = std::make_shared<Connections>();
  Worker worker_;
  int64_t pairs_started_ = 0;
};

}  // namespace

extern "C" RUSHLIGHT_API Engine* rushlight_open_gloo(const EngineSetup& setup) {
  return new GlooEngine(setup);
}
static_assert(std::is_same_v<decltype(rushlight_open_gloo), OpenGloo>);

}  // namespace rushlight::distributed
