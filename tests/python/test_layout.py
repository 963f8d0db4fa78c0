"""Each folder of src/ includes only those above it in the table of docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = re.findall(r"^\| `src/([\w/]+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def level_of(path):
    (level,) = (place for place, folder in enumerate(FOLDERS) if path.startswith(f"{folder}/"))
    return level


def test_no_folder_uses_one_below_it():
    sources = [*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]
    upward = [
        (source.name, header)
        for source in sources
        for header in re.findall(r'^#include "((?!rushlight/|hwy/).*)"', source.read_text(), re.MULTILINE)
        if level_of(header) > level_of(source.relative_to(ROOT / "src").as_posix())
    ]
    assert sources and not upward
