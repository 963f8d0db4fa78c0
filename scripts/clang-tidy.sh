#!/usr/bin/env bash
# Runs clang-tidy on the named C++ files, or on all of them.
#
# Most of a file's time would go to the standard library. This version does not search system headers,
# and the common ones are parsed once, into a precompiled header.
set -euo pipefail
version=22
scripts/install-packages.sh git libvixl-dev "clang-tidy-$version" "clang-$version"

python_headers=$(python3 -c 'import sysconfig; print(sysconfig.get_paths()["include"])')

rm -rf build/tidy
mkdir -p build/tidy
files=("$@")
if ((${#files[@]} == 0)); then
  # As in the build, each folder is one file, but for Highway's.
  for file in $(git ls-files '*.cpp'); do
    if [[ $file == src/*_kernels.cpp ]]; then
      files+=("$file")
    else
      echo "#include \"$PWD/$file\"" >>"build/tidy/$(dirname "$file" | tr / -).cpp"
    fi
  done
  files+=(build/tidy/*.cpp)
fi

# Not fmt/ranges.h, which would compete with SmallVector's own formatter.
git grep -hoE '^#include <([a-z_]+|fmt/format.h|gtest/.*)>' -- '*.cpp' '*.h' | sort -u >build/tidy/common.h
"clang++-$version" -std=c++20 -x c++-header -fpch-instantiate-templates build/tidy/common.h -o build/tidy/common.pch

printf '%s\0' "${files[@]}" | xargs -0 -P "$(nproc)" -I {} "clang-tidy-$version" --quiet {} -- \
  -std=c++20 -Iinclude -Isrc -isystem "$python_headers" -isystem /usr/include/eigen3 -include-pch build/tidy/common.pch \
  -DRUSHLIGHT_VERSION='""' -DSAMPLES='""' -isystem /usr/include/vixl -DVIXL_CODE_BUFFER_MMAP
