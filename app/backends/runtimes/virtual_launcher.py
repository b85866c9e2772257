"""Calls a host function that launches on the virtual GPU."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from app.backends.nvcc.files import MAIN
from app.backends.runtimes import virtual
from app.backends.runtimes.cudart.calls import Runtime
from app.backends.runtimes.exchange import read_artifact
from app.backends.runtimes.host_entry import HostEntry
from app.backends.runtimes.reports import tell_activity
from app.backends.runtimes.virtual_device import VirtualDevice
from app.sandbox.kernel_host import DEVICE_ADDRESSES, Call, Load
from app.virtual_gpu import Allocation, Fault

_TENSORS = DEVICE_ADDRESSES.stop // 2
"""Where they start on the device, above all that host code allocates."""


def open_device(address: str, sanitized: bool) -> Load:
    return lambda artifact: _Launcher(artifact).launch


class _Launcher:
    def __init__(self, artifact: int) -> None:
        files = read_artifact(artifact).about["files"]
        self._tensors: list[Allocation] = []
        self._shift = 0
        """From a tensor's address in this process to that on the device."""
        self._device = VirtualDevice(deferred=True)
        self._device.memory.append(lambda: self._tensors)
        self._runtime = Runtime(self._device, lambda ptx: virtual.module_of(ptx, MAIN, *files), self._reported)
        self._entry = HostEntry(artifact)

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        with virtual.reported():
            try:
                yield
            except Fault as fault:
                if fault.space == "global" and fault.address is not None:
                    fault.address -= self._shift
                raise

    def launch(self, call: Call) -> int:
        self._shift = shift = _TENSORS - min(each.address for each in call.windows)
        self._tensors = [replace(each, address=each.address + shift) for each in virtual.allocations_of(call)]
        self._runtime.memory.change_poison()
        self._device.launched.clear()
        self._entry.call(call, lambda address: address + shift)
        with self._reported():
            if work := self._device.streams.left_behind():
                remedy = "wait for it before returning, as with cudaStreamSynchronize"
                raise Fault("race", f"it returned with {work} left on a non-blocking side stream; {remedy}")
            self._device.streams.synchronise()
        self._entry.store_returned(call)
        tell_activity(self._device.launched)
        return 0
