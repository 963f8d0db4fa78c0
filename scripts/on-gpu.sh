#!/usr/bin/env bash
# Runs the GPU tests and then the benchmark on an NVIDIA or AMD card, from what `make gpu-bundle` made.
#
#   scripts/on-gpu.sh [test | bench] [ARGUMENTS OF PYTEST OR bench/compare.py]
#
# PYTHON (python3) must be CPython 3.11 or later with NumPy, and TORCH_PYTHON (the same) must have PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3} part=${1:-both} bundle=$PWD/build/gpu-bundle
[[ $part =~ ^(both|test|bench)$ ]] || { echo "the first argument must be test or bench, not $part" >&2; exit 2; }
[[ -d $bundle ]] || { echo "$bundle is missing: make it with 'make gpu-bundle', and copy it here" >&2; exit 2; }
export PYTHONPATH=$bundle/python${PYTHONPATH:+:$PYTHONPATH}
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export RUSHLIGHT_TEST_DEVICE=${RUSHLIGHT_TEST_DEVICE:-cuda}

"$python" -m rushlight.info
status=0
[[ $part == bench ]] || "$python" -m pytest -q -rs tests/gpu "${@:2}" || status=$?
[[ $part == test ]] || "$python" bench/compare.py --device cuda --torch-python "${TORCH_PYTHON:-$python}" "${@:2}"
exit "$status"
