#!/usr/bin/env bash
# Unpacks Debian's arm64 builds of our libraries into a folder, for cmake/aarch64.cmake.
# They are not installed, because some cannot stand beside the host's own.
set -euo pipefail
packages=(libvixl-dev libvixl5 libhwy-dev libhwy1 libfmt-dev libfmt9 libgtest-dev libeigen3-dev
  libhiredis-dev libhiredis0.14 libsodium-dev libsodium23 opencl-c-headers)

mkdir -p "$1"
cd "$1"
[[ $(cat unpacked 2>/dev/null) == "${packages[*]}" ]] && exit 0

apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT
mkdir -p "$apt/lists/partial"
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$apt")
apt-get "${options[@]}" update
(cd "$apt" && apt-get "${options[@]}" download "${packages[@]}")
for package in "$apt"/*.deb; do dpkg-deb --extract "$package" .; done
echo "${packages[*]}" >unpacked
