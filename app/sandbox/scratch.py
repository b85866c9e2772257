"""Scratch folders. What is in one is untrusted: it may be nested to any depth, have any mode, and be changing."""

import contextlib
import os
import stat
from collections.abc import Iterator

_LEAST_FREE_BYTES = 8 << 20
_LEAST_FREE_FILES = 32


def _parent() -> str:
    """Not `tempfile`'s, which moves on to other folders, the working one among them, when this one is full."""
    named = os.environ.get("TMPDIR", "")
    return os.path.abspath(named) if os.path.isdir(named) else "/tmp"


def make() -> str:
    folder = f"{_parent()}/kverify-{os.urandom(8).hex()}"
    os.mkdir(folder, 0o700)
    return folder


def lack_of_room() -> str | None:
    """Says so if the disk is full, or so nearly that it may have been before a program removed its partial output."""
    try:
        disk = os.statvfs(_parent())
    except OSError:
        return None
    full = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES
    if full or (disk.f_files and disk.f_favail < _LEAST_FREE_FILES):
        return f"the worker's temporary folder, {_parent()}, is full"
    return None


def contents(folder: str) -> Iterator[os.stat_result]:
    """Of all that is below it. It stops early if a folder is moved under its feet."""
    with contextlib.suppress(OSError):
        yield from (status for _, _, status in _walk(folder))


def remove(folder: str) -> None:
    """Once nothing runs in it any more."""
    with contextlib.suppress(OSError):
        for parent, name, status in _walk(folder):
            (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=parent)
        os.rmdir(folder)


def _walk(folder: str) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry with its folder's descriptor, a folder after its contents. It holds one descriptor at any depth."""
    here = _opened(folder, None)
    try:
        trail = [("", os.fstat(here), os.listdir(here))]
        while trail[1:] or trail[0][2]:
            name, status, left = trail[-1]
            if not left:
                trail.pop()
                here = _replaced(here, os.open("..", os.O_RDONLY, dir_fd=here))
                if not os.path.samestat(os.fstat(here), trail[-1][1]):
                    return
                yield here, name, status
                continue
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(name := left.pop(), dir_fd=here)
                if stat.S_ISDIR(status.st_mode):
                    here = _replaced(here, _opened(name, here))
                    trail.append((name, os.fstat(here), os.listdir(here)))
                else:
                    yield here, name, status
    finally:
        os.close(here)


def _opened(name: str, parent: int | None) -> int:
    """A folder, never through a link, and with the rights to list and to empty it."""
    handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if os.fstat(handle).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IRWXU)
        return os.open(".", os.O_RDONLY, dir_fd=handle)
    finally:
        os.close(handle)


def _replaced(old: int, new: int) -> int:
    os.close(old)
    return new
