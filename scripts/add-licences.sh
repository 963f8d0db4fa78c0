#!/usr/bin/env bash
# Adds to an unpacked, repaired wheel the licences of the Debian packages that have code in it.
#
#   scripts/add-licences.sh FOLDER
set -euo pipefail
wheel=$1
folder=$(echo "$wheel"/*.dist-info)/licenses/bundled
mkdir -p "$folder"

# These are only headers, so no file shows that they were used.
packages=(libdlpack-dev libeigen3-dev opencl-c-headers)
[[ $(uname -m) != x86_64 ]] || packages+=(libxbyak-dev)
for library in "$wheel"/rushlight.libs/*; do
  original=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
  packages+=("$(dpkg-query --search "*/$original" | sed -n '1s/: .*//p')")
done

{
  echo "This wheel has code from these Debian packages. \`apt-get source NAME=VERSION\` gives the source of each."
  dpkg-query --show --showformat='${Package}: ${source:Package}=${source:Version}\n' "${packages[@]}" | sort -u
} >"$folder/README"
for package in "${packages[@]%:*}"; do
  cp "/usr/share/doc/$package/copyright" "$folder/$package"
done
# Debian's files only point to the common licences.
grep -hoP '/usr/share/common-licenses/[\w.+-]*\w' "$folder"/* | sort -u | xargs cp -t "$folder"
