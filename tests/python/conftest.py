import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs this Python with some arguments, in an empty folder."""

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options)

    return run
