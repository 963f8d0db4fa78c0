// Lets a distribution check its arguments without reading them, which would split a compiled call.
#include "ops/common.h"

namespace rushlight {
namespace {

Value check_distribution(Value valid) {
  return checked(
      cast(valid, DType::Int32), truth(valid), ErrorKind::Value,
      "a parameter or a value breaks the distribution's constraint; run without compile to see which");
}
RUSHLIGHT_OP("check_distribution", check_distribution, "valid: Tensor", 0,
             "Raises unless all elements hold.");

}  // namespace
}  // namespace rushlight
