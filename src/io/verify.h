#pragma once

#include "io/contents.h"

namespace rushlight::io {

/// Throws BadFile unless every place that the contents name exists. The insides of segments are left to
/// CheckedSegment, and whatever depends on a call's sizes is checked in that call.
void verify(const Contents& contents);

}  // namespace rushlight::io
