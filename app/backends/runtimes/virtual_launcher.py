"""Calls a host function that launches on the virtual GPU."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from app.backends import c_loader
from app.backends.runtimes.cudart.calls import Runtime
from app.backends.runtimes.virtual import mapped, reported
from app.backends.runtimes.virtual_device import DEVICE_ADDRESSES, VirtualDevice
from app.sandbox.kernel_host import Call, Launch, Load
from app.virtual_gpu import Allocation, Fault

_TENSORS = DEVICE_ADDRESSES.stop // 2
"""Where they start on the device, above all that host code allocates."""


class _Launcher:
    def __init__(self) -> None:
        self._device = VirtualDevice(deferred=True)
        self._runtime = Runtime(self._device, self._reported)
        self._tensors: list[Allocation] = []
        self._shift = 0
        """From a tensor's address in this process to that on the device."""
        self._device.memory.append(lambda: self._tensors)

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        with reported():
            try:
                yield
            except Fault as fault:
                if fault.space == "global" and fault.address:
                    fault.address -= self._shift
                raise

    def load(self, artifact: int) -> Launch:
        entry = c_loader.open_device("", sanitized=False)(artifact)

        def launch(call: Call) -> int:
            self._runtime.memory.change_poison()
            entry(self._on_device(call))
            with self._reported():
                if work := self._device.streams.left_behind():
                    problem = f"the entry returned with {work} on a non-blocking stream that nothing waits for"
                    raise Fault("race", f"{problem}, so its caller may read the outputs too early")
                self._device.streams.synchronise()
            return 0

        return launch

    def _on_device(self, call: Call) -> Call:
        self._shift = shift = _TENSORS - min(each.address for each in call.windows)
        tensors = {each.value: each for each in call.arguments if each.shape is not None}
        pieces = [piece for each in tensors.values() for piece in mapped(each, call)]
        self._tensors = [replace(each, address=each.address + shift) for each in pieces]
        moved = [each if each.shape is None else each._replace(value=each.value + shift) for each in call.arguments]
        return call._replace(arguments=moved)


def open_device(address: str, sanitized: bool) -> Load:
    return _Launcher().load
