#!/usr/bin/env bash
# Cross-builds the library for AArch64, and runs the C++ tests under qemu-user. `make arm` sets it up.
set -euo pipefail

cmake -S . -B build/arm --toolchain cmake/aarch64.cmake -DCMAKE_FIND_ROOT_PATH="$PWD/build/arm-libraries" \
  -DRUSHLIGHT_TESTS=ON -DRUSHLIGHT_QUICK=ON -DRUSHLIGHT_WERROR="${WERROR:-OFF}" \
  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O1
cmake --build build/arm

left_out=(
  'ThreadPoolDeathTest.*'               # The kernel cannot start an Arm program again by itself.
  'ThreadPool.HasWorkersAgainAfterFork' # qemu 7.2 aborts when the child of a threaded process starts a thread.
  '*Deep*' 'Size.*BruteForce' 'Fuzz.*'  # Alike on every processor, and minutes long here.
)
GTEST_FILTER=-$(IFS=: && echo "${left_out[*]}") \
  ctest --test-dir build/arm --parallel "$(nproc)" --output-on-failure --no-tests=error
