#!/usr/bin/env bash
# Builds the sdist, and from it one repaired wheel for each Python, in dist/. The first Python runs the tools.
#
#   scripts/build-wheels.sh CPYTHON [PYTHON ...]
#
# WERROR=ON makes warnings errors.
set -euo pipefail
most_bytes=15000000
tools=$PWD/build/wheel-tools/bin
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

if [[ ! -x $tools/auditwheel ]]; then
  echo "Creating build/wheel-tools, with auditwheel, build, patchelf and wheel"
  "$1" -m venv build/wheel-tools
  "$tools/pip" install --quiet 'auditwheel>=6' build patchelf 'scikit-build-core>=0.11' wheel
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# pip unpacks under TMPDIR. With paths relative to it, ccache finds the objects of the checkout's own builds.
export TMPDIR=$scratch CCACHE_BASEDIR=$scratch
export CMAKE_ARGS="${CMAKE_ARGS:-} -DRUSHLIGHT_WERROR=${WERROR:-OFF}"
# The mode and the date of every file in the archives.
umask 022
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || stat -c %Y pyproject.toml)}

quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && false; }; }

rm -f dist/rushlight-*.{tar.gz,whl}
quietly "$tools/python" -m build --sdist --no-isolation --outdir dist

for python in "$@"; do
  echo "Building the wheel for $python, which takes a few minutes the first time"
  work=$(mktemp -d)
  "$python" -m venv --without-pip "$work/venv"
  quietly "$tools/pip" --python "$work/venv" wheel --no-deps --wheel-dir "$work/built" dist/rushlight-*.tar.gz
  PATH=$tools:$PATH quietly auditwheel repair --wheel-dir "$work/repaired" "$work"/built/*.whl
  quietly "$tools/wheel" unpack --dest "$work/unpacked" "$work"/repaired/*.whl
  scripts/add-licences.sh "$work"/unpacked/*
  quietly "$tools/wheel" pack --dest-dir dist "$work"/unpacked/*
done

for file in dist/rushlight-*.{tar.gz,whl}; do
  bytes=$(stat -c %s "$file")
  echo "$file: $((bytes / 1000)) kB"
  ((bytes < most_bytes)) || { echo "That is over the limit of $((most_bytes / 1000)) kB" >&2 && exit 1; }
done
