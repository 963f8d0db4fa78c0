// Include before any Highway header. Leaves AVX-512, AVX2 and the portable baseline, or NEON: each further
// target would lengthen the build, and scalable vectors cannot form the arrays that register tiles are.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// Every AArch64 processor has NEON. Highway would also ask for AES, which some lack and we never use.
#ifdef __aarch64__
#define HWY_COMPILE_ONLY_STATIC
#define TOOLCHAIN_MISS_SYS_AUXV_H  // Its only way to turn that off.
#endif

// The sanitizers put checks around every access, and compiling them for each unrolled tile takes many
// minutes. So a sanitized build has rolled loops and short tiles.
#if defined(__SANITIZE_ADDRESS__)
#define RUSHLIGHT_UNROLL(count) HWY_UNROLL(1)
#define RUSHLIGHT_TILE_HEIGHT(rows) 2
#else
#define RUSHLIGHT_UNROLL(count) HWY_UNROLL(count)
#define RUSHLIGHT_TILE_HEIGHT(rows) (rows)
#endif
