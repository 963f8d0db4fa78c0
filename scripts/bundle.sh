#!/usr/bin/env bash
# Copies the installed Rushlight, the libraries that it links and pytest into one folder.
#
#   scripts/bundle.sh PYTHON FOLDER
set -euo pipefail
python=$1 folder=$2
rm -rf "$folder"/{python,lib}
mkdir -p "$folder"/{python,lib}
"$python" -m pip install --quiet --no-compile --target "$folder/python" pytest
cp -r "$("$python" -c 'import rushlight; print(rushlight.__path__[0])')" "$folder/python"
find "$folder" -name __pycache__ -prune -exec rm -r {} +
ldd "$folder"/python/rushlight/_C*.so | awk '/lib(hiredis|sodium|fmt|hwy)/ { print $3 }' | xargs cp -L -t "$folder/lib"
du -sh "$folder"
