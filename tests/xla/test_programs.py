"""The CPU's test programs give the same through XLA. Each must be compiled, so only some run."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PARTS = ["workloads", "cases", "samples 100", "mathematics 80", "programs 1 2"]


def test_they_agree_with_the_cpu(compare):
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda part: compare(*part.split()), PARTS):
            assert result.stdout.endswith(" 0 differ\n")


def test_the_manuals_examples_run(python, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "xla.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(examples) == 3
    (tmp_path / "examples.py").write_text("\n".join(examples))
    python("examples.py", RUSHLIGHT_CACHE_DIR=tmp_path / "cache")
