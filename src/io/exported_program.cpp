// The C++ API of exported programs.
#include "rushlight/exported_program.h"

#include <atomic>
#include <random>

#include "api/public.h"
#include "io/executable.h"
#include "io/file.h"
#include "io/input_guards.h"

namespace rushlight {
namespace {

/// Devices, their allocators and the plan cache serve one thread at a time.
std::unique_lock<std::mutex> turn_on_devices(bool is_needed) {
  static auto& mutex = *new std::mutex;  // Never destroyed: programs may outlive statics.
  return is_needed ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

DimensionInfo describe_extent(const io::Extent& extent, const io::Contents& contents) {
  const auto at = [&](int64_t value) {
    const bool overflows = value == INT64_MAX || __builtin_mul_overflow(value, extent.scale, &value) ||
                           __builtin_add_overflow(value, extent.offset, &value);
    return overflows ? INT64_MAX : std::max<int64_t>(value, 0);
  };
  const io::NamedSize size = extent.size == io::kNothing ? io::NamedSize() : contents.sizes[extent.size];
  return {io::text_of(extent, contents), at(size.low), at(size.high)};
}

}  // namespace

struct ExportedProgram::Loaded {
  Loaded(io::Unpacked file, const LoadOptions& options)
      : program(std::in_place, std::move(file.contents)), limits(options.limits) {
    const io::Contents& contents = program->contents();
    for (const io::Input& input : contents.inputs) {
      inputs.push_back({input.name, input.dtype, {}, input.is_written});
      for (const io::Extent& extent : input.shape)
        inputs.back().shape.push_back(describe_extent(extent, contents));
    }
    for (const io::Output& output : contents.outputs)
      outputs.push_back({output.name, output.type.dtype, output.type.rank});
    if (program->draws()) {
      std::random_device entropy;
      next_seed = uint64_t{entropy()} << 32 | entropy();
    }

    const auto turn = turn_on_devices(options.device != "cpu");
    device = device_named(options.device, "load");
    std::vector<io::Buffer> placed;
    for (const io::Weight& weight : contents.weights) {
      const io::Buffer read{file.weights.data() + weight.offset, weight.bytes};
      placed.push_back(device ? io::duplicate(read, nullptr, device) : read);
    }
    weights = std::move(placed);
    if (!device) weight_memory = std::move(file.weights);
  }

  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() {
    const auto turn = turn_on_devices(device != nullptr);
    weights.clear();
    program.reset();
  }

  std::vector<io::DenseTensor> run_here(std::span<const io::DenseTensor> given) {
    return program->run({given, weights, device, program->draws() ? hash_mix(0, next_seed++) : 0, limits});
  }

  std::vector<io::DenseTensor> run_on_device(const std::vector<io::DenseTensor>& given) {
    io::sizes_in(program->contents(), given);  // Before their bytes are trusted.
    const auto turn = turn_on_devices(true);
    std::vector<io::DenseTensor> uploaded = given;
    for (io::DenseTensor& input : uploaded) input.buffer = io::duplicate(input.buffer, nullptr, device);
    std::vector<io::DenseTensor> results = run_here(uploaded);
    for (io::DenseTensor& result : results) result.buffer = io::duplicate(result.buffer, device, nullptr);
    for (size_t index = 0; index < given.size(); ++index) {
      const io::Buffer& buffer = given[index].buffer;
      if (inputs[index].is_written)
        io::copy_between(buffer.data, nullptr, uploaded[index].buffer.data, device, buffer.bytes);
    }
    return results;
  }

  std::optional<io::Executable> program;
  RunLimits limits;
  Device* device = nullptr;
  Allocation weight_memory;
  std::vector<io::Buffer> weights;
  std::vector<InputInfo> inputs;
  std::vector<OutputInfo> outputs;
  std::atomic<uint64_t> next_seed = 0;
};

ExportedProgram ExportedProgram::load(const std::string& path, const LoadOptions& options) {
  return ExportedProgram(std::make_shared<Loaded>(io::read_file(path), options));
}

ExportedProgram ExportedProgram::load_bytes(std::span<const std::byte> bytes, const LoadOptions& options) {
  return ExportedProgram(std::make_shared<Loaded>(io::read_memory(bytes), options));
}

const std::vector<InputInfo>& ExportedProgram::inputs() const { return loaded_->inputs; }
const std::vector<OutputInfo>& ExportedProgram::outputs() const { return loaded_->outputs; }
void ExportedProgram::manual_seed(uint64_t seed) const { loaded_->next_seed = hash_mix(1, seed); }

std::vector<HostTensor> ExportedProgram::run(const std::vector<HostTensor>& inputs) const {
  std::vector<io::DenseTensor> given;
  for (const HostTensor& input : inputs) {
    if (static_cast<int>(input.dtype) >= kDTypeCount)
      io::fail_input("input {} has no valid dtype", given.size());
    given.push_back(
        {input.dtype,
         IntSpan(input.sizes),
         {static_cast<std::byte*>(input.data), static_cast<int64_t>(input.bytes), !input.is_const}});
  }
  std::vector<HostTensor> outputs;
  for (io::DenseTensor& result : loaded_->device ? loaded_->run_on_device(given) : loaded_->run_here(given)) {
    outputs.push_back({result.dtype,
                       {result.sizes.begin(), result.sizes.end()},
                       result.buffer.data,
                       static_cast<size_t>(result.buffer.bytes),
                       false,
                       std::move(result.buffer.memory)});
  }
  return outputs;
}

}  // namespace rushlight
