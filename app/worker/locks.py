"""Sharing devices between worker processes, through file locks, which end with their holder."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from app.backends.devices import Device

_RETRY_S = 0.01
_PROCESSOR, _TURNSTILE, _ALL_GPUS = "cpu", "turnstile", "gpus"


class Locks:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._files: dict[str, int] = {}

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Share the processor with any other work, but not with a kernel that is being timed."""
        self._enter(fcntl.LOCK_SH)
        try:
            yield
        finally:
            self._set(_PROCESSOR, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def using(self, devices: Sequence[Device]) -> Iterator[Device]:
        """One of the devices, for a whole job. A GPU is had alone."""
        with contextlib.ExitStack() as held:
            device = devices[0]
            if device.is_gpu:
                # Nothing says which CUDA device an OpenCL one is, so a job on it takes them all.
                held.enter_context(self._holding(_ALL_GPUS, fcntl.LOCK_SH if device.api == "cuda" else fcntl.LOCK_EX))
                device = self._first_free(devices)
                held.callback(self._set, device.name, fcntl.LOCK_UN)
            with self.working():
                yield device

    @contextlib.contextmanager
    def alone(self, device: Device) -> Iterator[None]:
        """Within `using`: wait until nothing else runs on the device."""
        if device.is_gpu:
            yield
            return
        self._set(_PROCESSOR, fcntl.LOCK_UN)  # or two jobs that both want it alone would wait for each other
        self._enter(fcntl.LOCK_EX)
        try:
            yield
        finally:
            self._set(_PROCESSOR, fcntl.LOCK_SH)

    def close(self) -> None:
        for descriptor in self._files.values():
            os.close(descriptor)

    def _enter(self, mode: int) -> None:
        # Linux lets new sharers overtake one who waits to be alone. The turnstile makes them queue.
        with self._holding(_TURNSTILE, fcntl.LOCK_EX):
            self._set(_PROCESSOR, mode)

    def _first_free(self, devices: Sequence[Device]) -> Device:
        while True:
            for device in devices:
                with contextlib.suppress(BlockingIOError):
                    self._set(device.name, fcntl.LOCK_EX | (fcntl.LOCK_NB if len(devices) > 1 else 0))
                    return device
            time.sleep(_RETRY_S)

    @contextlib.contextmanager
    def _holding(self, name: str, mode: int) -> Iterator[None]:
        self._set(name, mode)
        try:
            yield
        finally:
            self._set(name, fcntl.LOCK_UN)

    def _set(self, name: str, mode: int) -> None:
        if name not in self._files:
            self._files[name] = os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._files[name], mode)
