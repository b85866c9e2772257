"""A folder of limited size, from which the least recently used files go."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO


class BoundedFolder:
    """Several processes may use one at the same time."""

    def __init__(self, path: Path, limit: int) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._limit = limit
        self._room = 0

    def open(self, name: str) -> IO[bytes]:
        """Raises `FileNotFoundError`."""
        file = (self._path / name).open("rb")
        os.utime(file.fileno())
        return file

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """The file shows only once it is whole. Raises `OSError`."""
        descriptor, unfinished = tempfile.mkstemp(dir=self._path)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                self._room -= file.tell()
            Path(unfinished).replace(self._path / name)
        except BaseException:
            Path(unfinished).unlink(missing_ok=True)
            raise
        if self._room < 0:
            self._evict()

    def _evict(self) -> None:
        """Leaves room for every worker to add some before it looks again, and never fills the disk."""
        entries = []
        for entry in os.scandir(self._path):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.path))
        limit = min(self._limit, (shutil.disk_usage(self._path).free + sum(size for _, size, _ in entries)) // 2)
        self._room, kept = limit // 100, 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > limit * 0.9:
                Path(path).unlink(missing_ok=True)
