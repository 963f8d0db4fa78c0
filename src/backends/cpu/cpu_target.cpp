#include "backends/cpu/cpu_target.h"

#include "backends/cpu/factorizations/factorizations.h"
#include "backends/cpu/loops/loops.h"
#include "backends/cpu/routines/routines.h"
#include "runtime/collectives.h"

namespace rushlight {
namespace {

constexpr unsigned bit_of(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

constexpr unsigned kFloat32 = bit_of(DType::Float32);
constexpr unsigned kEveryType = (1U << kDTypeCount) - 1;

struct NamedRoutine {
  std::string_view name;
  unsigned dtypes;
  Routine routine;
};

constexpr NamedRoutine kRoutines[] = {
    {"matmul", kFloat32 | bit_of(DType::Float64), {.run = cpu::matmul, .widens_second_input = true}},
    {"conv2d", kFloat32, {.run = cpu::conv2d, .writes_channels_last = true}},
    {"conv2d_input_gradient", kFloat32, {.run = cpu::conv2d_input_gradient, .writes_channels_last = true}},
    {"conv2d_weight_gradient", kFloat32, {cpu::conv2d_weight_gradient}},
    {"attention", kFloat32, {.run = cpu::attention, .permutes_outputs = true}},
    {"attention_backward", kFloat32, {.run = cpu::attention_backward, .permutes_outputs = true}},
    {"lstm", kFloat32, {cpu::lstm}},
    {"lstm_backward", kFloat32, {cpu::lstm_backward}},
    {"gru", kFloat32, {cpu::gru}},
    {"gru_backward", kFloat32, {cpu::gru_backward}},
    {"scan", kEveryType & ~bit_of(DType::Float16) & ~bit_of(DType::BFloat16), {cpu::scan}},
    {"argsort", kEveryType, {cpu::argsort}},
};

class CpuTarget : public Target {
 public:
  std::unique_ptr<Launchable> prepare(const Kernel& kernel) const override {
    return cpu::prepare_kernel(kernel);
  }

  const Routine* find_routine(std::string_view name, DType dtype) const override {
    for (const NamedRoutine& named : kRoutines) {
      if (named.name == name && (named.dtypes & bit_of(dtype)) != 0) return &named.routine;
    }
    if (const Routine* collective = find_collective_routine(name, false)) return collective;
    return cpu::find_factorization(name);
  }
};

}  // namespace

const Target& cpu_target() {
  static const CpuTarget kTarget;
  return kTarget;
}

}  // namespace rushlight
