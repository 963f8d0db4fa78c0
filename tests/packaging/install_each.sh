#!/usr/bin/env bash
# Installs each file of dist/, and the checkout's git URL, in a new environment outside the checkout, and uses it.
#
#   tests/packaging/install_each.sh CPYTHON PYPY
set -euo pipefail
cpython=$1 pypy=$2 checkout=$PWD
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# As in scripts/build-wheels.sh, so that ccache has every object.
export TMPDIR=$scratch CCACHE_BASEDIR=$scratch
export CMAKE_ARGS="${CMAKE_ARGS:-} -DRUSHLIGHT_WERROR=${WERROR:-OFF}"

try() {
  local python=$1 source=$2 began=$SECONDS venv install=() check=()
  venv=$(mktemp -d)
  # Without an index, a wheel that needed another package would not install.
  [[ $source != *.whl ]] || install=(--no-index) check=(--wheel)
  "$python" -m venv --without-pip "$venv"
  build/wheel-tools/bin/pip --python "$venv" install --quiet --no-compile "${install[@]}" "$source"
  "$venv/bin/python" tests/packaging/use_installed.py "${check[@]}"
  echo "ok   ${source#"$checkout/"} on $python, in $((SECONDS - began)) s"
}

try "$cpython" dist/rushlight-*-abi3-*.whl
try "$pypy" dist/rushlight-*-pypy*.whl
try "$cpython" dist/rushlight-*.tar.gz
try "$pypy" "git+file://$checkout"
