#include "backends/gpu/drivers/library.h"
#include "base/error.h"
#include "distributed/engines.h"

namespace rushlight::distributed {

std::unique_ptr<Engine> open_gloo(const std::string& path, const EngineSetup& setup) {
  constexpr const char* kMend = "install Gloo (Debian: libgloo-dev), and build with RUSHLIGHT_GLOO=ON";
  const gpu::Library library({path}, {});
  if (!library) fail("{}: {}", library.problem, kMend);
  OpenGloo* open = nullptr;
  library.bind(open, "rushlight_open_gloo", kMend);
  return std::unique_ptr<Engine>(open(setup));
}

}  // namespace rushlight::distributed
