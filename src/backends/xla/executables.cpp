#include "backends/xla/executables.h"

#include "base/stats.h"
#include "runtime/cache/cache.h"

namespace rushlight::xla {

Executable Executables::get(const std::string& stablehlo) {
  const CompileTimer timer;
  if (loaded_.size() >= next_sweep_) {
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * loaded_.size() + 1;
  }
  const std::string key = cache::key_of({"xla", client_.identity, stablehlo});
  if (Executable known = loaded_[key].lock()) return known;

  const std::optional<std::string> stored = cache::caches().get({&key, 1})[0];
  Executable executable = stored ? client_.deserialize(*stored) : nullptr;
  if (executable) {
    ++executables_loaded;
  } else {
    executable = client_.compile(stablehlo);
    ++executables_compiled;
    ++counters.kernels;
    const cache::Item item{key, client_.serialize(executable)};
    if (!item.contents.empty()) cache::caches().put({&item, 1});
  }
  loaded_[key] = executable;
  return executable;
}

}  // namespace rushlight::xla
