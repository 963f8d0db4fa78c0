"""The examples in the manual run, each page's in order."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["compile.md", "diagnostics.md", "export.md"])
def test_examples_run(page, python, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    assert len(blocks) >= 3
    (tmp_path / "examples.py").write_text("\n".join(blocks))
    done = python("examples.py")
    assert done.returncode == 0, done.stderr
