"""A fork server's child. Its id stays its own until that server is asked to end it."""

import contextlib
import os
import select
import signal
from pathlib import Path
from typing import NamedTuple

from app.sandbox.linux import pidfd_open, pidfd_send_signal


class ProcessState(NamedTuple):
    ended: bool = True
    threads: int = 0
    started: int = 0
    parent: int = 0

    @classmethod
    def of(cls, pid: int) -> "ProcessState":
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            # The first thread may have ended before the others.
            return cls(fields[0] in b"ZX" and int(fields[17]) <= 1, int(fields[17]), int(fields[19]), int(fields[1]))
        except (OSError, IndexError):
            return cls()


class ProcessHandle:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._closed = False
        self.descriptor: int | None = None
        """It becomes readable when the process ends. There is none before Linux 5.3, or in gVisor."""
        try:
            self.descriptor = pidfd_open(pid)
        except OSError:
            self._started = ProcessState.of(pid).started

    @property
    def alive(self) -> bool:
        if self._closed:
            return False
        if self.descriptor is None:
            state = ProcessState.of(self._pid)
            return not state.ended and state.started == self._started
        ending = select.poll()
        ending.register(self.descriptor, select.POLLIN)
        return not ending.poll(0)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.descriptor is not None:
                pidfd_send_signal(self.descriptor, signal.SIGKILL)
            elif self.alive:
                os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor, self._closed = None, True
