#include "backends/cpu/loops/loops.h"

namespace rushlight::cpu {
namespace {

class EvaluatedKernel final : public Launchable {
 public:
  explicit EvaluatedKernel(const Kernel& kernel) : kernel_(kernel) {}
  void run(std::span<void* const> buffers, IntSpan parameters) override {
    evaluate_kernel(kernel_, buffers, parameters);
  }

 private:
  Kernel kernel_;
};

}  // namespace

std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel) {
  return std::make_unique<EvaluatedKernel>(kernel);
}

}  // namespace rushlight::cpu
