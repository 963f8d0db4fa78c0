// Include before any Highway header. Leaves AVX-512, AVX2, NEON and the portable baseline: each further
// target would lengthen the build, and scalable vectors cannot form the arrays that register tiles are.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
