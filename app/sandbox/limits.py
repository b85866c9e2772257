"""The limits that an unprivileged service can't have Linux enforce, so that the worker has to keep looking.

A resource limit holds for one process or one file, not for their sum, and RLIMIT_NPROC does not hold for root.
"""

import contextlib
import os
import re
import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from app.sandbox import scratch
from app.sandbox.fork_server import MOST_TASKS
from app.sandbox.process_handle import ProcessState

MOST_PROCESSES = 64
MOST_FILES = 10_000

_BLOCK = 512


class OverLimitError(Exception):
    """Its text continues a sentence about the child."""


@dataclass
class Limits:
    """For a child together with all that it has started."""

    folder: str | None
    """The child's to work in. It is removed when the child ends."""
    scratch_bytes: int
    spawning: bool
    memory: int | None

    def check(self, child: int) -> None:
        """Raises `OverLimitError`."""
        members = _group(child) if self.spawning else [child]
        if len(members) > MOST_PROCESSES:
            raise OverLimitError(f"started more than {MOST_PROCESSES} processes")
        if sum(ProcessState.of(each).threads for each in members) > MOST_TASKS:
            raise OverLimitError(f"started more than {MOST_TASKS:,} threads")
        if self.memory and len(members) > 1 and _uses_more(child, members, self.memory):
            raise OverLimitError(f"took more than {_mib(self.memory)} of memory (KVERIFY_KERNEL_MEMORY sets that)")
        if self.folder:
            self._check_scratch(self.folder, members)

    def _check_scratch(self, folder: str, members: Sequence[int]) -> None:
        used = 0
        for count, status in enumerate(chain(scratch.contents(folder), _unlinked(folder, members)), start=1):
            used += status.st_blocks * _BLOCK
            if used > self.scratch_bytes:
                raise OverLimitError(f"wrote more than {_mib(self.scratch_bytes)} (KVERIFY_SCRATCH_SIZE sets that)")
            if count > MOST_FILES:
                raise OverLimitError(f"made more than {MOST_FILES:,} files")


def _mib(size: int) -> str:
    return f"{size / (1 << 20):,.4g} MiB"


def _group(leader: int) -> list[int]:
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            if os.getpgid(pid) == leader:
                members.append(pid)
        except OSError:
            pass
    return members


def _uses_more(child: int, members: Sequence[int], allowance: int) -> bool:
    """Than `allowance` beyond what they were forked with."""
    if sum(map(_resident, members)) <= allowance:
        return False
    most = allowance + _resident(ProcessState.of(child).parent)
    # Twice, since the shares of a page shift while processes start and end.
    return all(sum(map(_proportional, members)) > most for _ in range(2))


def _resident(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * resource.getpagesize()
    return 0


def _proportional(pid: int) -> int:
    """Shared pages count only in part, except in gVisor. This takes much longer to read."""
    with contextlib.suppress(OSError):
        if found := re.search(rb"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_bytes(), re.MULTILINE):
            return int(found[1]) << 10
    return _resident(pid)


def _unlinked(folder: str, members: Sequence[int]) -> Iterator[os.stat_result]:
    """The files that are open and have no name any more, as Python's temporary files."""
    found, within = {}, f"/{os.path.basename(folder)}/"
    for pid in members:
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    name = os.readlink(path := f"/proc/{pid}/fd/{descriptor}")
                    if within in name and name.endswith(" (deleted)"):
                        status = os.stat(path)
                        found[status.st_ino] = status
    yield from found.values()
