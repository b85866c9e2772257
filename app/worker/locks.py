"""Sharing devices between worker processes, through file locks, which end with their holder.

A kernel that is timed should have the processor alone, but no job may hold up the others for long. So a long launch is
paused for a timing, the timing waits only briefly for other work, and new work waits only briefly for the timing.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.backends.devices import Device

_RETRY_S = 0.002
_WAIT_FOR_WORK_S = 2.0
_BRIEF_WAIT_S = 0.2
_BRIEF_FOR_S = 20.0
_LONGEST_TURN_S = 5.0
_PROCESSOR, _ALL_GPUS = "cpu", "gpus"
# Linux lets new sharers overtake one who waits to be alone, so a timing closes this to them. Its time of modification
# is when that began, by the monotonic clock, or zero. The processor's is when work last went through all the same.
_TURNSTILE = "turnstile"


@dataclass
class Turn:
    disturbed: bool = False
    """Other jobs ran during it. That is known once it has ended."""


class Locks:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._files: dict[str, int] = {}
        self._sharing = False
        self._brief_until = 0.0
        self._last_gpu: Device | None = None

    def by_preference(self, devices: Sequence[Device]) -> list[Device]:
        """Each worker keeps to the GPU that it had last, so it mostly knows which it will get."""
        return sorted(devices, key=lambda each: each != self._last_gpu)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Share the processor with any other work, but not with a kernel that is being timed."""
        self._enter()
        try:
            yield
        finally:
            self._leave()

    @contextlib.contextmanager
    def using(self, devices: Sequence[Device]) -> Iterator[Device]:
        """One of the devices, for a whole job. A GPU is had alone."""
        with contextlib.ExitStack() as held:
            device = devices[0]
            if device.is_gpu:
                # Nothing says which CUDA device an OpenCL one is, so a job on it takes them all.
                self._set(_ALL_GPUS, fcntl.LOCK_SH if device.api == "cuda" else fcntl.LOCK_EX)
                held.callback(self._set, _ALL_GPUS, fcntl.LOCK_UN)
                device = self._last_gpu = self._first_free(self.by_preference(devices))
                held.callback(self._set, device.name, fcntl.LOCK_UN)
            with self.working():
                yield device

    @contextlib.contextmanager
    def alone(self, device: Device) -> Iterator[Turn]:
        """Within `using`: keep other work off the device, as far as that holds nobody up for long."""
        turn = Turn()
        if device.is_gpu:
            yield turn
            return
        self._leave()  # or two jobs that both want it alone would wait for each other
        closed = self._pass_turnstile(fcntl.LOCK_EX)
        began = time.monotonic_ns()
        try:
            if closed:
                self._stamp(_TURNSTILE, began)
            turn.disturbed = not (closed and self._await_quiet())
            yield turn
        finally:
            turn.disturbed |= began <= self._stamped(_PROCESSOR) <= time.monotonic_ns()
            if closed:
                self._stamp(_TURNSTILE, 0)
                self._set(_TURNSTILE, fcntl.LOCK_UN)
            self._set(_PROCESSOR, fcntl.LOCK_SH)
            self._sharing = True

    def give_way(self, pause: Callable[[], object], resume: Callable[[], None]) -> None:
        """If another job wants to time a kernel, pause this one's work until that is done."""
        if not self._sharing or self._is_overdue():
            return
        if self._try(_TURNSTILE, fcntl.LOCK_SH):
            self._set(_TURNSTILE, fcntl.LOCK_UN)
            return
        pause()
        self._leave()
        self._enter()
        resume()

    def close(self) -> None:
        for descriptor in self._files.values():
            os.close(descriptor)

    def _enter(self) -> None:
        self._pass_turnstile(fcntl.LOCK_SH)
        self._set(_PROCESSOR, fcntl.LOCK_SH)
        self._set(_TURNSTILE, fcntl.LOCK_UN)
        self._sharing = True

    def _leave(self) -> None:
        self._sharing = False
        self._set(_PROCESSOR, fcntl.LOCK_UN)

    def _pass_turnstile(self, mode: int) -> bool:
        """False if its holder has had it for too long, and was left to it."""
        while not self._try(_TURNSTILE, mode):
            if self._is_overdue():
                self._stamp(_PROCESSOR, time.monotonic_ns())
                return False
            time.sleep(_RETRY_S)
        if self._stamped(_TURNSTILE):  # by a holder that was killed
            self._stamp(_TURNSTILE, 0)
        return True

    def _is_overdue(self) -> bool:
        began = self._stamped(_TURNSTILE)
        return bool(began) and time.monotonic_ns() - began > _LONGEST_TURN_S * 1e9

    def _await_quiet(self) -> bool:
        """Work that outlasted one wait is likely to outlast the next, and all new jobs would wait along."""
        now = time.monotonic()
        patient = now >= self._brief_until
        deadline = now + (_WAIT_FOR_WORK_S if patient else _BRIEF_WAIT_S)
        while not self._try(_PROCESSOR, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                self._brief_until = deadline + _BRIEF_FOR_S if patient else self._brief_until
                return False
            time.sleep(_RETRY_S)
        self._set(_PROCESSOR, fcntl.LOCK_UN)
        return True

    def _first_free(self, devices: Sequence[Device]) -> Device:
        while True:
            for device in devices:
                with contextlib.suppress(BlockingIOError):
                    self._set(device.name, fcntl.LOCK_EX | (fcntl.LOCK_NB if len(devices) > 1 else 0))
                    return device
            time.sleep(5 * _RETRY_S)

    def _try(self, name: str, mode: int) -> bool:
        try:
            self._set(name, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _set(self, name: str, mode: int) -> None:
        fcntl.flock(self._file(name), mode)

    def _stamp(self, name: str, nanoseconds: int) -> None:
        os.utime(self._file(name), ns=(0, nanoseconds))

    def _stamped(self, name: str) -> int:
        return os.fstat(self._file(name)).st_mtime_ns

    def _file(self, name: str) -> int:
        if name not in self._files:
            self._files[name] = os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o600)
        return self._files[name]
