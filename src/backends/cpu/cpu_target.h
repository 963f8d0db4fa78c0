#pragma once

#include "compiler/target.h"

namespace rushlight {

const Target& cpu_target();

}  // namespace rushlight
