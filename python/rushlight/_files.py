"""Writing a file so that a failure spares the earlier one, and telling what a misnamed file really is."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import warnings
from collections.abc import Iterator
from typing import BinaryIO, Union

Path = Union[str, "os.PathLike[str]"]

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer; fetch the real file with `git annex get`",
    b"<": "an HTML or XML page, probably saved by a download that failed",
    b"pk\x03\x04": "a zip archive, such as torch.save and numpy.savez write",
    b"gguf": "a GGUF file",
    b"\x93numpy": "a NumPy array; read it with numpy.load",
    b"\x89hdf": "an HDF5 file, such as Keras writes",
    b"\x1f\x8b\x08": "compressed with gzip; decompress it first",
    b'{"': "JSON text, perhaps saved by a download that failed",
}
_NAMES_OF_OPEN_FILES = ("/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/")


def describe_impostor(start: bytes) -> str | None:
    """What a file that starts with these bytes is, if that is often mistaken for weights."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return next((what for signature, what in _IMPOSTORS.items() if text.startswith(signature)), None)


def is_special(filename: Path) -> bool:
    """Whether this is a device, a pipe or a folder, which a new file must not replace."""
    if os.fsdecode(os.path.abspath(filename)).startswith(_NAMES_OF_OPEN_FILES):
        return True
    return os.path.exists(filename) and not os.path.isfile(filename)


def _copy(source: BinaryIO, path: str, mode: str) -> None:
    source.seek(0)
    with open(path, mode) as file:
        file.writelines(iter(lambda: source.read(1 << 20), b""))
        file.flush()
        os.fsync(file.fileno())


def _overwrite(source: BinaryIO, target: str, reason: str) -> None:
    warnings.warn(f"{target} is overwritten in place, not atomically, because {reason}", stacklevel=2)
    _copy(source, target, "wb")


def _open_nameless(folder: str) -> BinaryIO | None:
    """A file that a killed process does not leave behind, where the file system has such."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (OSError, AttributeError):
        return None


def _give_name(file: BinaryIO, path: str) -> None:
    try:
        # Naming any `src_dir_fd` makes Python use the system call that follows this link.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno(), follow_symlinks=True)
    except OSError:
        _copy(file, path, "xb")
        os.chmod(path, stat.S_IMODE(os.fstat(file.fileno()).st_mode))


def _take_attributes(file: BinaryIO, target: str) -> None:
    with contextlib.suppress(OSError):  # There may be no earlier file, or no right to give this one away.
        earlier = os.stat(target)
        os.fchmod(file.fileno(), earlier.st_mode & 0o777)
        os.fchown(file.fileno(), -1, earlier.st_gid)
        os.fchown(file.fileno(), earlier.st_uid, -1)


@contextlib.contextmanager
def replacing(filename: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `filename` only once it is complete and on disk."""
    name, target = os.fsdecode(filename), os.fsdecode(os.path.realpath(filename))
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, f"cannot save {name}: the folder {folder} does not exist")
    if name.endswith(os.sep) or (os.path.exists(target) and not os.path.isfile(target)):
        raise OSError(f"cannot save {name}: it is not a regular file")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, f"cannot save {name}: it is read-only")
    if os.path.exists(target) and not os.access(folder, os.W_OK):
        import tempfile

        with tempfile.TemporaryFile() as staged:
            yield staged
            _overwrite(staged, target, "its folder is read-only")
        return
    partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    nameless = _open_nameless(folder)
    try:
        with nameless or open(partial, "x+b") as file:
            _take_attributes(file, target)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                _give_name(file, partial)
            try:
                os.replace(partial, target)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                _overwrite(file, target, "it is a mount point")
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
