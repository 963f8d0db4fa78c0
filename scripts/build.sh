#!/usr/bin/env bash
# Builds Rushlight and installs it in a virtual environment, which is created if need be.
#
#   scripts/build.sh PYTHON VENV BUILD_FOLDER [EXTRA,...]
#
# CPP_TESTS=ON also builds the C++ tests and examples there; WERROR=ON makes warnings errors.
set -euo pipefail
python=$1 venv=$2 folder=$3 extras=${4:-}
export PIP_DISABLE_PIP_VERSION_CHECK=1

if ! "$venv/bin/python" -c 'import pip, scikit_build_core' 2>/dev/null; then
  echo "Creating $venv, with pip and scikit-build-core"
  "$python" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet 'scikit-build-core>=0.11'
fi

echo "Building Rushlight and installing it in $venv${extras:+, with the Python packages for: $extras}"
[[ -d $folder ]] || echo "The first build takes a few minutes"
mkdir -p "$folder"
log=$folder.log
settings=(
  "build-dir=$folder"
  "cmake.define.RUSHLIGHT_TESTS=${CPP_TESTS:-OFF}"
  "cmake.define.RUSHLIGHT_EXAMPLES=${CPP_TESTS:-OFF}"
  "cmake.define.RUSHLIGHT_WERROR=${WERROR:-OFF}"
)
# Without isolation the tools stay where they are, so the build folder can be used again.
if ! "$venv/bin/python" -m pip install --verbose --no-build-isolation "${settings[@]/#/--config-settings=}" \
  ".${extras:+[$extras]}" 2>&1 | tee "$log" | sed --unbuffered -nE 's/^ *(\[[0-9]*0\/[0-9]+\] |Successfully installed)/\1/p'; then
  cat "$log" >&2
  exit 1
fi
