"""Gathers the Python package in a staging folder: the sources, what CMake installed, and the metadata."""

import shutil
import sys
from pathlib import Path

import tomllib

staging = Path(sys.argv[1])
packages = staging / "usr/lib/python3/dist-packages"
leftovers = shutil.ignore_patterns("*.so", "__pycache__")
shutil.copytree("python/rushlight", packages / "rushlight", ignore=leftovers, dirs_exist_ok=True)
for module in list(staging.glob("usr/rushlight/*.so")):
    module.rename(packages / "rushlight" / module.name)

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
metadata = packages / f"rushlight-{project['version']}.dist-info"
metadata.mkdir(exist_ok=True)
(metadata / "METADATA").write_text(
    f"Metadata-Version: 2.1\nName: rushlight\nVersion: {project['version']}\n"
    f"Summary: {project['description']}\nLicense: {project['license']}\n"
)
with (metadata / "entry_points.txt").open("w") as file:
    for group, entries in project["entry-points"].items():
        print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=file)
