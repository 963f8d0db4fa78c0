#pragma once

#include "rushlight/autograd.h"
#include "rushlight/compile.h"
#include "rushlight/ops.h"
#include "rushlight/random.h"
