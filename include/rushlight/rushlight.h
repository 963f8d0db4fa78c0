#pragma once

#include "rushlight/autograd.h"
#include "rushlight/compile.h"
#include "rushlight/exported_program.h"
#include "rushlight/ops.h"
#include "rushlight/random.h"
