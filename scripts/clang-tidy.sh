#!/usr/bin/env bash
# Runs clang-tidy on the named C++ files, or on all of them.
#
# Most of a file's time would go to the standard library. This version does not search system headers,
# and the common ones are parsed once, into a precompiled header.
set -euo pipefail
version=22
scripts/install-packages.sh git "clang-tidy-$version" "clang-$version"

files=("$@")
((${#files[@]})) || mapfile -t files < <(git ls-files '*.cpp')
python_headers=$(python3 -c 'import sysconfig; print(sysconfig.get_paths()["include"])')

mkdir -p build/tidy
git grep -hoE '^#include <([a-z_]+|fmt/.*|gtest/.*)>' -- '*.cpp' '*.h' | sort -u >build/tidy/common.h
"clang++-$version" -std=c++20 -x c++-header -fpch-instantiate-templates build/tidy/common.h -o build/tidy/common.pch

printf '%s\0' "${files[@]}" | xargs -0 -P "$(nproc)" -I {} "clang-tidy-$version" --quiet {} -- \
  -std=c++20 -Iinclude -Isrc -isystem "$python_headers" -include-pch build/tidy/common.pch
