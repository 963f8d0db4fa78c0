// Kernels that are needed together are compiled together. The cache holds each such binary, and for each
// kernel the key of a binary that has it, so that another program finds it in any company.
#include <filesystem>
#include <fstream>

#include "backends/gpu/gpu.h"
#include "base/stats.h"
#include "base/thread_pool.h"
#include "runtime/cache/cache.h"

namespace rushlight::gpu {
namespace {

constexpr size_t kFewestKernelsForThread = 4;

void write_sources(std::span<const Code* const> codes) {
  static const auto& folder = *new std::filesystem::path(cache::setting("RUSHLIGHT_GPU_SOURCES"));
  if (folder.empty()) return;
  for (const Code* code : codes) {
    for (const auto& [dialect, suffix] :
         {std::pair(Dialect::Cuda, ".cu"), {Dialect::Hip, ".hip"}, {Dialect::OpenCl, ".cl"}}) {
      std::ofstream file(folder / (code->name + suffix));
      if (!(file << program_text(dialect, {&code, 1})))
        fail("cannot write to the folder {} that RUSHLIGHT_GPU_SOURCES names; create it", folder.string());
    }
  }
}

}  // namespace

Handle& Gpu::function_of(const Code& code) {
  if (code.number >= functions_.size()) functions_.resize(code.number + 1);
  return functions_[code.number];
}

std::string Gpu::key_for(const Code& code) {
  if (identity_.empty()) identity_ = cache::key_of({compiler_identity(), prelude(dialect)});
  return cache::key_of({"kernel", identity_, kernel_text(dialect, code)});
}

void Gpu::load_cached(std::span<const Code* const> codes, const std::vector<std::string>& keys) {
  const cache::Found homes = cache::caches().get(keys);
  std::vector<std::string> wanted;
  for (const std::optional<std::string>& home : homes) {
    if (home && cache::is_key(*home) && !modules_.contains(*home) && std::ranges::count(wanted, *home) == 0)
      wanted.push_back(*home);
  }
  const cache::Found binaries = cache::caches().get(wanted);
  for (size_t index = 0; index < wanted.size(); ++index) {
    const std::optional<std::string>& binary = binaries[index];
    if (Handle module = binary ? load_module(*binary) : nullptr) modules_[wanted[index]] = module;
  }
  for (size_t index = 0; index < codes.size(); ++index) {
    const auto module = modules_.find(homes[index].value_or(""));
    if (module != modules_.end())
      function_of(*codes[index]) = find_function(module->second, codes[index]->name);
  }
}

void Gpu::compile_together(std::span<const Code* const> codes) {
  struct Bundle {
    std::vector<const Code*> codes;
    std::string key, binary;
  };
  const size_t most_bundles = compiles_in_parallel() ? thread_count() : 1;
  std::vector<Bundle> bundles(
      std::min((codes.size() + kFewestKernelsForThread - 1) / kFewestKernelsForThread, most_bundles));
  size_t dealt = 0;
  for (const Code* code : codes) bundles[dealt++ % bundles.size()].codes.push_back(code);
  parallel_for(std::ssize(bundles), [&](int64_t index) {
    const std::string source = program_text(dialect, bundles[index].codes);
    bundles[index].key = cache::key_of({"binary", identity_, source});
    bundles[index].binary = compile(source);
  });

  std::vector<cache::Item> made;
  for (auto& [members, key, binary] : bundles) {
    Handle module = modules_[key] = load_module(binary);
    if (!module) {
      modules_.erase(key);
      fail("the driver of {} refuses a kernel that was just compiled for it; see `python -m rushlight.info`",
           name_of(this));
    }
    made.push_back({key, std::move(binary)});
    for (const Code* code : members) {
      function_of(*code) = find_function(module, code->name);
      ensure(function_of(*code) != nullptr, "a module has its kernels");
      made.push_back({key_for(*code), key});
    }
  }
  counters.kernels += std::ssize(codes);
  cache::caches().put(made);
}

void Gpu::provide_functions(std::vector<const Code*> codes) {
  const CompileTimer timer;
  const std::vector<const Code*> all = codes;
  // Two codes may have come to the same text, and so the same name.
  std::ranges::sort(codes, {}, &Code::name);
  codes.erase(std::ranges::unique(codes, {}, &Code::name).begin(), codes.end());
  write_sources(codes);
  const auto keys_for = [&](std::span<const Code* const> some) {
    std::vector<std::string> keys;
    for (const Code* code : some) keys.push_back(key_for(*code));
    return keys;
  };
  std::vector<const Code*> missing = codes;
  for (size_t missed_before = 0; !missing.empty();) {
    load_cached(missing, keys_for(missing));
    std::erase_if(missing, [&](const Code* code) { return function_of(*code) != nullptr; });
    if (missing.empty()) break;
    // Where a round gains nothing, the driver has refused what another rank made.
    const bool asks_peers = std::exchange(missed_before, missing.size()) != missing.size();
    const std::unique_ptr<cache::Peers, void (*)(cache::Peers*)> peers(
        asks_peers ? cache::caches().peers.get() : nullptr, [](cache::Peers* held) { held->release(); });
    std::vector<const Code*> own = missing;
    if (peers) {
      const std::vector<std::string> claimed = peers->claim(keys_for(missing));
      std::erase_if(own, [&](const Code* code) { return std::ranges::count(claimed, key_for(*code)) == 0; });
    }
    if (!own.empty()) compile_together(own);
    std::erase_if(missing, [&](const Code* code) { return function_of(*code) != nullptr; });
  }
  for (const Code* code : all) {
    Handle function = function_of(**std::ranges::lower_bound(codes, code->name, {}, &Code::name));
    function_of(*code) = function;
  }
}

}  // namespace rushlight::gpu
