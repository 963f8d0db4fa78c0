#!/usr/bin/env bash
# Puts the vendors' real headers in build/gpu-headers, for the tests alone: CUDA's, NCCL's, and those of ROCm 5 and 6.
# Without a CUDA toolkit it also installs NVRTC for this Python.
#
#   scripts/install-gpu-headers.sh PYTHON
set -euo pipefail
python=$1 folder=$PWD/build/gpu-headers
mkdir -p "$folder"

if [[ ! -e $folder/cuda ]]; then
  toolkit=${CUDA_HOME:-/usr/local/cuda}
  if [[ -e $toolkit/include/cublas_v2.h && -e $toolkit/include/nvrtc.h ]]; then
    ln -s "$toolkit/include" "$folder/cuda"
  else
    echo "Installing NVIDIA's headers and NVRTC with pip (about 700 MB)"
    "$python" -m pip install --quiet nvidia-cuda-nvrtc-cu12
    "$python" -m pip install --quiet --upgrade --target "$folder/wheels" nvidia-{cuda-{nvrtc,runtime,nvcc,cccl},cublas}-cu12
    mkdir -p "$folder/joined"
    cp -r "$folder"/wheels/nvidia/*/include/. "$folder/joined"
    rm -rf "$folder/wheels"
    mv "$folder/joined" "$folder/cuda"
  fi
fi

if [[ ! -e $folder/cuda/nccl.h && ! -e $folder/nccl ]]; then
  echo "Taking NCCL's header from NVIDIA's package (about 300 MB)"
  "$python" -m pip install --quiet --upgrade --target "$folder/wheels" nvidia-nccl-cu12
  mv "$folder/wheels/nvidia/nccl/include" "$folder/nccl"
  rm -rf "$folder/wheels"
fi

# Debian 12 has no rocBLAS, so these come from later suites of the same mirror. They are unpacked, not installed.
unpack() {
  local name=$1 suite=$2 state=$folder/apt-$2 mirror
  [[ ! -e $folder/$name ]] || return 0
  echo "Unpacking the HIP and rocBLAS headers of Debian's $suite"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  mkdir -p "$state"/{lists/partial,empty}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/empty"
    -o "Dir::State::Lists=$state/lists" -o Dir::State::Status=/dev/null -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
    -o Acquire::Languages=none -o APT::Sandbox::User=root)
  "${apt[@]}" update && (cd "$state" && "${apt[@]}" download libamdhip64-dev librocblas-dev) || return
  for package in "$state"/*.deb; do dpkg-deb --extract "$package" "$state/root"; done
  mv "$state/root/usr/include" "$folder/$name"
  rm -rf "$state"
}
unpack rocm5 trixie
# This suite is not frozen: its packages and keys may go.
unpack rocm6 forky || echo "ROCm 6's headers are unavailable, so their test will be skipped"
