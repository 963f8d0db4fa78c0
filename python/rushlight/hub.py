"""Downloading weights into a cache, and running the entry points of a repository that is on disk."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from urllib.parse import urlparse

from . import _files, serialization
from ._missing import missing_name_hook

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # As in "resnet18-f37072fd.pth".
_PIECE_BYTES = 1 << 17
_TIMEOUT_SECONDS = 120
_folder: str | None = None


def __getattr__(name: str) -> Any:
    if name == "tqdm":  # torchvision takes its progress bar from here.
        return _progress_bar_class()
    return missing_name_hook(__name__)(name)


class _PlainProgress:
    """The part of tqdm's interface that downloads use."""

    def __init__(
        self, iterable: Any = None, *, total: Any = None, disable: bool = False, **style: Any
    ) -> None:
        self._iterable, self.total, self.disable, self.n, self._shown = iterable, total, disable, 0, ""

    def __iter__(self) -> Iterator[Any]:
        return iter(self._iterable)

    def update(self, n: int = 1) -> None:
        self.n += n
        text = f"{100 * self.n // self.total}%" if self.total else f"{self.n >> 20} MiB"
        if not self.disable and text != self._shown:
            self._shown = text
            print("\r" + text, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._shown:
            print(file=sys.stderr)
        self.disable, self._shown = True, ""

    def __enter__(self) -> _PlainProgress:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _progress_bar_class() -> Any:
    try:
        return importlib.import_module("tqdm").tqdm
    except ImportError:
        return _PlainProgress


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.environ.get("TORCH_HOME") or os.path.join(cache, "torch"))


def get_dir() -> str:
    """The cache, which is PyTorch's: by default `$TORCH_HOME/hub`, or else `~/.cache/torch/hub`."""
    return os.path.join(_get_torch_home(), "hub") if _folder is None else _folder


def set_dir(d: _files.Path) -> None:
    """Chooses the cache's folder."""
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: _files.Path, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Downloads to `dst`, which appears only if it is whole and its SHA-256 starts with `hash_prefix`."""
    from urllib.request import Request, urlopen

    request, digest, received = Request(url, headers={"User-Agent": "torch.hub"}), hashlib.sha256(), 0
    with (
        _files.replacing(os.path.expanduser(dst)) as file,
        urlopen(request, timeout=_TIMEOUT_SECONDS) as reply,
    ):
        length = reply.headers.get("Content-Length", "")
        promised = int(length) if length.isdecimal() else None
        with _progress_bar_class()(total=promised, disable=not progress, unit="B", unit_scale=True) as bar:
            while piece := reply.read(_PIECE_BYTES):
                file.write(piece)
                digest.update(piece)
                received += len(piece)
                bar.update(len(piece))
        if promised is not None and received < promised:
            raise ConnectionError(
                f"the download of {url} stopped after {received} of {promised} bytes; try again"
            )
        if hash_prefix is not None and not digest.hexdigest().startswith(hash_prefix.lower()):
            raise RuntimeError(
                f"invalid hash value for {url}: its SHA-256 is {digest.hexdigest()}, not {hash_prefix}..."
            )


def load_state_dict_from_url(
    url: str,
    model_dir: _files.Path | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool | None = None,
) -> Any:
    """Loads a checkpoint, which is downloaded unless it is in `model_dir`, by default the cache.

    `check_hash` verifies a download against the digits in a name like `model-1a2b3c4d.pth`. No code from
    the file runs, unless `weights_only` is False.
    """
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url: {url} does not end in a file's name; give file_name")
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        print(f'Downloading: "{url}" to {path}', file=sys.stderr)
        digits = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, digits[1] if digits else None, progress)
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if len(archive.infolist()) == 1:  # Old checkpoints were published zipped, each alone.
            with archive.open(archive.infolist()[0]) as file:
                return serialization.load(file, map_location, weights_only=weights_only)
    return serialization.load(path, map_location, weights_only=weights_only)


def _repository(name: str, source: str, force_reload: bool) -> str:
    if source.lower() == "local":
        return name
    if source.lower() != "github":
        raise ValueError(f"hub: source must be 'github' or 'local', not {source!r}")
    repository, _, ref = name.partition(":")
    for branch in [] if force_reload else [ref] if ref else ["main", "master"]:
        folder = os.path.join(get_dir(), f"{repository}_{branch}".replace("/", "_"))
        if os.path.isdir(folder):
            return folder
    raise NotImplementedError(
        f"hub: Rushlight does not download code; clone {repository} from GitHub, "
        "and use hub.load(folder, ..., source='local')"
    )


@contextlib.contextmanager
def _configuration(folder: str) -> Iterator[ModuleType]:
    """The repository's `hubconf.py`, with its folder on the path."""
    spec: Any = importlib.util.spec_from_file_location("hubconf", os.path.join(folder, "hubconf.py"))
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.fspath(folder))
    try:
        spec.loader.exec_module(module)
        missing = [name for name in getattr(module, "dependencies", ()) if not importlib.util.find_spec(name)]
        if missing:
            raise RuntimeError(f"hub: {folder} needs packages that are not installed: {', '.join(missing)}")
        yield module
    finally:
        sys.path.remove(os.fspath(folder))


def _entry_point(module: ModuleType, name: str) -> Any:
    if not callable(getattr(module, name, None)):
        raise RuntimeError(f"hub: {module.__file__} has no function {name!r}")
    return getattr(module, name)


def load(
    repo_or_dir: str,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: Any = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Calls the function `model` of a repository's `hubconf.py`. One from GitHub must be in the cache."""
    with _configuration(_repository(repo_or_dir, source, force_reload)) as module:
        return _entry_point(module, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: Any = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The entry points of a repository in the cache."""
    with _configuration(_repository(github, "github", force_reload)) as module:
        return [name for name in dir(module) if callable(getattr(module, name)) and not name.startswith("_")]


def help(
    github: str,
    model: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: Any = "check",
) -> str | None:
    """The docstring of an entry point of a repository in the cache."""
    with _configuration(_repository(github, "github", force_reload)) as module:
        return _entry_point(module, model).__doc__
