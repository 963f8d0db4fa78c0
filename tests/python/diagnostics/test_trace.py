"""The trace log, and the page that is made from it."""

import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from rushlight import report

HOSTILE = "</code><script>document.title='run'</script><img src=x>\"&"
PROGRAM = f"""
import multiprocessing, rushlight as torch

def step(x, bias):
    y = (x + bias).relu()  # <b id="planted">
    return y * y.sum().item()

step.__qualname__ = {HOSTILE!r}
step = torch.compile(step)

def work(count):
    for _ in range(count):
        step(torch.ones(2, 3), torch.ones(2, 3))

work(5000)
step(torch.ones(2, 3), torch.ones(1, 3))
child = multiprocessing.get_context("fork").Process(target=work, args=(300,))
child.start()
child.join()
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    (folder / "job.py").write_text(PROGRAM)
    variables = {**os.environ, "RUSHLIGHT_TRACE": "", "TORCH_TRACE": "logs", "RANK": "3"}
    subprocess.run([sys.executable, "job.py"], cwd=folder, env=variables, check=True, timeout=300)
    return sorted((folder / "logs").iterdir(), key=lambda path: -path.stat().st_size)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert ("id", "planted") not in attributes

    def handle_data(self, data):
        self.text += data


def page_from(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    report._main([str(folder)])
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_each_process_has_a_small_whole_log(logs):
    assert len(logs) == 2
    for path, calls, recompiles in zip(logs, (5001, 300), (1, 0)):
        start, *events = map(json.loads, path.read_text().splitlines())
        assert (start["format"], start["version"], start["rank"]) == ("rushlight-trace", 1, 3)

        def total(kind, events=events):
            return sum(event.get("count", 1) for event in events if event["event"] == kind)

        assert total("calls") == total("breaks") == calls and total("runs") == 2 * calls
        assert total("recompile") == recompiles and total("plan") == 2 + recompiles
        assert len(events) < 2000


def test_the_page(logs, tmp_path):
    page = page_from(tmp_path, {path.name: path.read_bytes() for path in logs})
    assert not page.tags & {"script", "img", "link"}
    for words in (
        HOSTILE,
        "rank 3",
        "x.size(0) == bias.size(0) of add failed",
        "item() needs",
        "temporaries",
    ):
        assert words in page.text
    assert "= add(x, bias)" in page.text and "job.py:5" in page.text


def test_a_log_cut_anywhere_opens(logs, tmp_path):
    whole = logs[0].read_bytes()[:8000]
    for end in range(whole.index(b"\n") + 7, len(whole), 397):
        text = page_from(tmp_path, {"cut.jsonl": whole[:end]}).text
        assert "Timeline" in text and ("cut short" in text or whole[end - 1 : end + 1].count(b"\n"))


def test_damaged_and_foreign_files_are_named(logs, tmp_path):
    lines = logs[0].read_bytes().splitlines(keepends=True)
    plan = next(event for event in map(json.loads, lines) if event["event"] == "plan")
    wrong = [{**plan, "code": []}, {**plan, "graph": 1}, {**plan, "time": float("nan")}, [], {"event": []}]
    damage = [json.dumps(event).encode() + b"\n" for event in wrong] + [b"[" * 100000 + b"\n", b"\xff\0\n"]
    (tmp_path / "folder").mkdir()
    files = {
        "log.jsonl": b"".join(lines[:1] + damage + lines[1:]),
        "<i>.bin": bytes(range(256)),
        "empty": b"",
        "newer.jsonl": lines[0].replace(b'"version":1', b'"version":2'),
    }
    text = page_from(tmp_path, files).text
    for words in ("left out: 7", "<i>.bin is not a trace log", "newer.jsonl is in another version", "Plan 1"):
        assert words in text


def test_no_logs_is_a_clear_error(tmp_path):
    with pytest.raises(SystemExit, match="has no trace logs"):
        report._main([str(tmp_path)])
    with pytest.raises(SystemExit, match="No such file"):
        report._main([str(tmp_path / "absent")])


def test_a_folder_that_cannot_be_written_only_warns(python, tmp_path):
    (tmp_path / "file").touch()
    code = "import rushlight as t; f = t.compile(t.sin); f(t.ones(1)); print(f(t.zeros(1)).item())"
    done = python("-c", code, env={**os.environ, "RUSHLIGHT_TRACE": "file/logs"})
    assert (done.returncode, done.stdout) == (0, "0.0\n") and done.stderr.count("stops here") == 1


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the chromium package")
def test_in_a_browser(logs, tmp_path, python):
    page = tmp_path / "page.html"
    assert python("-m", "rushlight.report", logs[0].parent, "-o", page).stdout == f"{page}\n"
    # Its sandbox does not start as root, which is how containers run.
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += ["--enable-logging=stderr", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run(["chromium", *options, page.as_uri()], capture_output=True, text=True, timeout=300)
    shown = Page(done.stdout)
    assert "<title>Rushlight trace</title>" in done.stdout and ":CONSOLE" not in done.stderr
    assert HOSTILE in shown.text and {"svg", "table"} <= shown.tags and not shown.tags & {"script", "img"}
