#!/usr/bin/env bash
# Installs real PyTorch in an environment of its own, for `make conformance` and `make bench`.
#
#   scripts/install-pytorch.sh PYTHON FOLDER
set -euo pipefail
python=$1 folder=$(realpath --canonicalize-missing "$2")
version=2.14.1

if command -v micromamba >/dev/null; then
  echo "Installing conda-forge's CPU build of PyTorch $version in $2"
  # Its quiet mode hides errors too, so the output is shown only on failure.
  log=$(micromamba create --yes --prefix "$folder" --channel conda-forge \
    python=3.13 "pytorch=$version=cpu_mkl*" numpy pip 2>&1) || { echo "$log" >&2 && exit 1; }
else
  echo "Installing PyTorch $version with pip in $2. On x86-64 it brings several GB of CUDA libraries;"
  echo "to avoid them, install micromamba, or set TORCH_PYTHON to a Python that has PyTorch."
  "$python" -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "torch==$version" numpy setuptools
fi
# PyTorch's operator database imports it.
"$folder/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore expecttest
touch "$folder/ready"
