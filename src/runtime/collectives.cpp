#include "runtime/collectives.h"

#include <numeric>
#include <vector>

#include "base/error.h"

namespace rushlight {
namespace {

constexpr std::string_view kStartName = "start_collective", kFinishName = "finish_collective";

auto& communicators = *new std::vector<std::shared_ptr<Communicator>>;  // Their threads may outlive statics.

int64_t elements_of(const Array& array) {
  return std::accumulate(array.sizes.begin(), array.sizes.end(), int64_t{1}, std::multiplies());
}

/// The buffer is `rows` rows, each with a run of every input. For an all-to-all, the counts come last.
void start_call(std::span<const Array> inputs, IntSpan attributes, Device* device) {
  enum : uint8_t { kKind, kGroup, kSlot, kReduction, kRoot, kTag, kRows, kRuns };
  ensure(attributes.size() >= kRuns + inputs.size(), "each input of a collective has a run");
  const IntSpan runs = attributes.subspan(kRuns, inputs.size()),
                counts = attributes.subspan(kRuns + runs.size());
  const int64_t row = std::accumulate(runs.begin(), runs.end(), int64_t{0});
  std::vector<BufferPart> parts;
  int64_t offset = 0;
  for (const Array& input : inputs) {
    const int64_t run = runs[parts.size()];
    ensure(input.dtype == inputs[0].dtype && elements_of(input) <= run * attributes[kRows],
           "a collective's inputs fit its buffer");
    parts.push_back({input.data, device, input.dtype, elements_of(input), offset, run, row});
    offset += run;
  }
  const auto middle = counts.begin() + std::ssize(counts) / 2;
  communicator_of(attributes[kGroup])
      ->start(attributes[kSlot],
              {.kind = static_cast<Collective::Kind>(attributes[kKind]),
               .dtype = inputs[0].dtype,
               .reduction = static_cast<Collective::Reduction>(attributes[kReduction]),
               .root = attributes[kRoot],
               .tag = attributes[kTag],
               .count = row * attributes[kRows],
               .sends = {counts.begin(), middle},
               .receives = {middle, counts.end()}},
              parts);
}

void finish_call(const Array& output, IntSpan attributes, Device* device) {
  enum : uint8_t { kGroup, kSlot, kOffset, kRun, kStride, kIsLast, kCount };
  ensure(attributes.size() == kCount, "a collective's result has a place");
  communicator_of(attributes[kGroup])
      ->finish(attributes[kSlot],
               {output.data, device, output.dtype, elements_of(output), attributes[kOffset], attributes[kRun],
                attributes[kStride]},
               attributes[kIsLast] != 0);
}

template <const std::string_view& kName>
void run_on_host(std::span<const Array> inputs, std::span<const Array> outputs, IntSpan attributes) {
  run_collective_routine(kName, inputs, outputs, attributes, nullptr);
}

}  // namespace

int64_t add_communicator(std::shared_ptr<Communicator> communicator) {
  communicators.push_back(std::move(communicator));
  return std::ssize(communicators) - 1;
}

void remove_communicator(int64_t number) { communicators.at(number).reset(); }

std::shared_ptr<Communicator> communicator_of(int64_t number) {
  if (!communicators.at(number)) fail("this process group has been destroyed; make another, and trace again");
  return communicators[number];
}

const Routine* find_collective_routine(std::string_view name, bool is_on_device) {
  static constexpr Routine kStart{.run = run_on_host<kStartName>, .reads_dense = true},
      kFinish{.run = run_on_host<kFinishName>}, kOnDevice{.reads_dense = true, .goes_through_host = true};
  if (name != kStartName && name != kFinishName) return nullptr;
  return is_on_device ? &kOnDevice : name == kStartName ? &kStart : &kFinish;
}

void run_collective_routine(std::string_view name, std::span<const Array> inputs,
                            std::span<const Array> outputs, IntSpan attributes, Device* device) {
  // The first attribute only tells equal calls apart.
  name == kStartName ? start_call(inputs, attributes.subspan(1), device)
                     : finish_call(outputs[0], attributes.subspan(1), device);
}

}  // namespace rushlight
