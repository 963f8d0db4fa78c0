// Starts listed commands one by one or, if just these have come before, as one graph.
#include "backends/gpu/gpu.h"

#include "base/hash.h"
#include "base/stats.h"
#include "runtime/cache/cache.h"

namespace rushlight::gpu {
namespace {

constexpr size_t kCommandHeader = 4;
// Some drivers count a launch's threads in 32 bits.
constexpr int64_t kMostBlocksAtOnce = int64_t{1} << 22;
// Making a graph costs about as much as five runs without one.
constexpr size_t kFewestCommandsInGraph = 4, kMostReplaysKept = 256;
constexpr int kSightingsForGraph = 3;

}  // namespace

Gpu::Gpu(DeviceKind kind, int index, Dialect dialect)
    : Device(kind, index), dialect(dialect), targets_{make_target(*this, false), make_target(*this, true)} {}

void Gpu::list(const Recipe& recipe, std::span<void* const> buffers) {
  listed_.push_back({&recipe, listed_buffers_.size()});
  listed_buffers_.insert(listed_buffers_.end(), buffers.begin(), buffers.end());
}

void Gpu::discard_listed() noexcept {
  listed_.clear();
  listed_buffers_.clear();
}

void Gpu::submit() {
  if (listed_.empty()) return;
  const std::unique_ptr<Gpu, void (*)(Gpu*)> ending(this, [](Gpu* self) { self->discard_listed(); });
  require_own_process();
  std::vector<const Code*> missing;
  std::vector<int64_t> words;
  int64_t scratch_bytes = 0;
  for (const auto& [recipe, first_buffer] : listed_) {
    scratch_bytes = std::max(scratch_bytes, recipe->scratch_bytes);
    words.insert(words.end(), recipe->tables.begin(), recipe->tables.end());
    for (const Command& command : recipe->commands) {
      if (command.code && !function_of(*command.code)) missing.push_back(command.code);
    }
  }
  // An OpenCL driver may finish compiling only at the first launch, and other ranks must hear of that too.
  std::optional<CompileTimer> first_launches;
  if (!missing.empty() && dialect == Dialect::OpenCl && cache::caches().peers) first_launches.emplace();
  if (!missing.empty()) provide_functions(std::move(missing));

  const size_t table_bytes = words.size() * sizeof(int64_t);
  const DeviceMemory scratch = scratch_bytes == 0 ? DeviceMemory() : DeviceMemory(*this, scratch_bytes);
  const DeviceMemory tables =
      words.empty() ? DeviceMemory() : DeviceMemory(*this, table_bytes, DeviceAllocator::Use::Table);
  upload(tables.data(), words.data(), table_bytes);
  const size_t count = resolve(scratch.data(), tables.data());
  Handle stream = current_stream().use();
  Handle graph = has_graphs_ && count >= kFewestCommandsInGraph ? graph_for_resolved(stream) : nullptr;
  graph ? launch_graph(graph, stream) : launch_resolved(stream);
  graph_replays += graph ? 1 : 0;
  if (first_launches) current_stream().wait();
}

size_t Gpu::resolve(const std::byte* scratch, const std::byte* tables) {
  size_t count = 0;
  resolved_.clear();
  for (const auto& [recipe, first_buffer] : listed_) {
    for (const Command& command : recipe->commands) {
      resolved_.insert(resolved_.end(),
                       {reinterpret_cast<intptr_t>(command.code ? function_of(*command.code) : nullptr),
                        command.blocks, std::ssize(command.pointers), std::ssize(command.integers)});
      for (const auto [buffer, bytes] : command.pointers) {
        const void* const start = buffer == Address::kScratch  ? scratch
                                  : buffer == Address::kTables ? tables
                                                               : listed_buffers_[first_buffer + buffer];
        resolved_.push_back(reinterpret_cast<intptr_t>(start) + bytes);
      }
      resolved_.insert(resolved_.end(), command.integers.begin(), command.integers.end());
    }
    count += recipe->commands.size();
    tables += recipe->tables.size() * sizeof(int64_t);
  }
  return count;
}

void Gpu::launch_resolved(Handle stream) {
  for (IntSpan rest = resolved_; !rest.empty(); rest = rest.subspan(kCommandHeader + rest[2] + rest[3])) {
    Launching next{std::bit_cast<Handle>(rest[0]), 0, 0, rest.subspan(kCommandHeader, rest[2]),
                   rest.subspan(kCommandHeader + rest[2], rest[3])};
    do {
      next.blocks = std::min(rest[1] - next.first_block, kMostBlocksAtOnce);
      launch(next, stream);
      next.first_block += next.blocks;
    } while (next.first_block < rest[1]);
  }
  end_launches(stream);
}

Handle Gpu::graph_for_resolved(Handle stream) {
  // A library's workspace belongs to its stream, so a graph does too.
  uint64_t hash = hash_mix(0, stream);
  for (const int64_t word : resolved_) hash = hash_mix(hash, static_cast<uint64_t>(word));
  if (replays_.size() >= kMostReplaysKept && !replays_.contains(hash)) {
    const auto stalest =
        std::ranges::min_element(replays_, {}, [](const auto& entry) { return entry.second.last_use; });
    if (stalest->second.graph) destroy_graph(stalest->second.graph);
    replays_.erase(stalest);
  }
  Replay& replay = replays_[hash];
  replay.last_use = ++replay_clock_;
  if (replay.graph) return replay.words == resolved_ ? replay.graph : nullptr;
  if (++replay.sightings < kSightingsForGraph) return nullptr;
  replay.words = resolved_;
  replay.graph = capture(stream, [&] { launch_resolved(stream); });
  has_graphs_ = replay.graph != nullptr;
  return replay.graph;
}

}  // namespace rushlight::gpu
