"""What references have computed, kept for a task's later kernels. Nothing in it depends on a kernel's outputs."""

import contextlib
import fcntl
import hashlib
import os
import pickle
import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from app.caches.bounded_folder import BoundedFolder
from ops.memo import Value

# Workers are forked from one process, so they share this for just as long as they share their code. No entry is read
# by another version, or after a power cut.
_RUN = secrets.token_hex(8)
# Something is worth keeping if computing it takes about as long as writing it, which a few later kernels then repay.
_LEAST_S, _LEAST_S_FOR_A_BYTE = 0.5e-3, 0.3e-9


@dataclass
class _Share:
    """What one job may still read and add. A job that needs more than the cache holds would evict its own entries."""

    bytes_left: int


@dataclass(frozen=True)
class Scope:
    """One job's view of the entries that belong to one thing, such as its task or a trial."""

    folder: BoundedFolder
    share: _Share
    name: bytes = b""

    def within(self, *parts: object) -> "Scope":
        """The parts' `repr` must show all that tells them apart."""
        return Scope(self.folder, self.share, hashlib.sha256(self.name + repr(parts).encode()).digest())

    def __call__(self, key: object, compute: Callable[[], Value]) -> Value:
        name = self.within(key).name.hex()
        with contextlib.suppress(FileNotFoundError), self.folder.open(name) as file:
            self.share.bytes_left -= os.fstat(file.fileno()).st_size
            return cast(Value, pickle.load(file))
        started = time.perf_counter()
        value = compute()
        seconds, size = time.perf_counter() - started, _array_bytes(value)
        if size < self.share.bytes_left and seconds > _LEAST_S + _LEAST_S_FOR_A_BYTE * size:
            self.share.bytes_left -= size
            # A full disk costs only the caching.
            with contextlib.suppress(OSError), self.folder.create(name) as file:
                pickle.dump(value, file, protocol=5)
        return value


class ReferenceCache:
    """One worker's hold on the folder of this run of the service."""

    def __init__(self, runs: Path, limit: int) -> None:
        path = runs / _RUN
        runs.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.closing(_Lock(runs, fcntl.LOCK_SH)):
            self._folder = BoundedFolder(path, limit)
            self._hold = _Lock(path, fcntl.LOCK_SH)
        self._runs, self._limit = runs, limit
        remove_ended_runs(runs)

    def for_job(self, task: str) -> Scope:
        return Scope(self._folder, _Share(self._limit // 2)).within(task)

    def close(self) -> None:
        self._hold.close()
        remove_ended_runs(self._runs)


def remove_ended_runs(runs: Path) -> None:
    """Several services may share a data directory, so it goes by whether any worker holds a folder."""
    with contextlib.suppress(OSError), contextlib.closing(_Lock(runs, fcntl.LOCK_EX)):
        for path in runs.iterdir():
            with contextlib.suppress(BlockingIOError), contextlib.closing(_Lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB)):
                shutil.rmtree(path)


class _Lock:
    def __init__(self, folder: Path, how: int) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, how)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._descriptor)


def _array_bytes(value: object) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    return value.nbytes if isinstance(value, np.ndarray) else sum(map(_array_bytes, parts))
