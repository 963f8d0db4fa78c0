#include "backends/gpu/drivers/library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "base/error.h"

namespace rushlight::gpu {

Library::Library(const std::vector<std::string>& names, const std::vector<std::string>& folders) {
  for (const std::string& name : names) {
    std::vector<std::string> candidates{name};
    for (const std::string& folder : folders) {
      if (access((folder + "/" + name).c_str(), F_OK) == 0) candidates.push_back(folder + "/" + name);
    }
    for (const std::string& candidate : candidates) {
      handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
      link_map* loaded = nullptr;
      if (handle_) {
        path = dlinfo(handle_, RTLD_DI_LINKMAP, &loaded) == 0 ? loaded->l_name : candidate;
        return;
      }
      // One that is there but does not load says more than one that is missing.
      const std::string reason = dlerror();
      if (!reason.starts_with(name + ": cannot open")) problem = reason;
    }
  }
  if (problem.empty()) problem = fmt::format("{} was not found", names[0]);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::require(const char* symbol, std::string_view mend) const {
  void* const address = find(symbol);
  if (!address) fail("{} is too old, since it lacks {}; {}", path, symbol, mend);
  return address;
}

}  // namespace rushlight::gpu
