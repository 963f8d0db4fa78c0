"""Downloads, from a server that the test starts."""

import hashlib
import http.server
import io
import os
import threading
import urllib.error
import zipfile

import pytest
from test_serialization import saved

import rushlight as torch
from rushlight import hub

WEIGHTS = saved({"weight": torch.ones(2)})
NAME = f"model-{hashlib.sha256(WEIGHTS).hexdigest()[:8]}.pth"


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.pth", data)
    return file.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = {"/zipped.zip": zipped(WEIGHTS), "/module.pth": saved(torch.nn.ReLU())}.get(self.path, WEIGHTS)
        self.send_response(404 if self.path == "/absent.pth" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path == "/cut.pth" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_checkpoint_is_downloaded_once(server, tmp_path):
    for load in hub.load_state_dict_from_url, torch.utils.model_zoo.load_url:
        assert load(f"{server.url}{NAME}?key=1", check_hash=True)["weight"].tolist() == [1, 1]
    assert len(server.requests) == 1 and os.listdir(tmp_path / "hub/checkpoints") == [NAME]
    assert hub.load_state_dict_from_url(server.url + "zipped.zip", progress=False)["weight"].tolist() == [
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("cut.pth", ConnectionError, "after 100 of"),
        ("model-00000000.pth", RuntimeError, "invalid hash"),
        ("absent.pth", urllib.error.HTTPError, "404"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, name, kind, words):
    with pytest.raises(kind, match=words):
        hub.load_state_dict_from_url(server.url + name, check_hash=True)
    assert os.listdir(tmp_path / "hub/checkpoints") == []


def test_a_download_runs_no_code_unless_asked(server):
    with pytest.raises(Exception, match="weights_only=False"):
        hub.load_state_dict_from_url(server.url + "module.pth")
    assert isinstance(
        hub.load_state_dict_from_url(server.url + "module.pth", weights_only=False), torch.nn.ReLU
    )


def test_repositories_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    folder = tmp_path / "hub/owner_project_main"
    folder.mkdir(parents=True)
    (folder / "hubconf.py").write_text("def double(x):\n    'Twice.'\n    return 2 * x\n")
    assert hub.load(str(folder), "double", 4, source="local") == hub.load("owner/project", "double", x=4) == 8
    assert hub.list("owner/project") == ["double"] and hub.help("owner/project", "double") == "Twice."
    with pytest.raises(NotImplementedError, match="does not download code"):
        hub.load("owner/other", "double")
