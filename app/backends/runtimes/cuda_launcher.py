"""Calls a host function that launches on a real GPU. NVIDIA's runtime takes up the context that is current."""

from functools import partial

from cuda.bindings import driver

from app.backends.runtimes import cuda
from app.backends.runtimes.host_entry import HostEntry
from app.backends.runtimes.mirror import Mirror
from app.backends.runtimes.reports import UNCHECKED_ON_HARDWARE, tell_activity
from app.sandbox.kernel_host import Call, Launch, Load, clocked

_STREAM = 0  # the default one, which waits for every blocking stream
_IDLE_WAIT_NS = 50_000
"""A wait for a device that has nothing left to do takes less."""
_UNCHECKED = (
    UNCHECKED_ON_HARDWARE,
    "the launcher's own allocations, its order of streams, and work that it leaves on a side stream",
)

open_ahead = cuda.open_ahead


def open_device(address: str, sanitized: bool) -> Load:
    return partial(_load, cuda.enter(address))


def _load(flush_bytes: int, artifact: int) -> Launch:
    entry, memory = HostEntry(artifact), cuda.DeviceMemory()
    started, ended = (cuda.checked(driver.cuEventCreate, 0) for _ in range(2))

    def launch(call: Call) -> int:
        mirror = Mirror(memory, call, exact=False)
        cuda.checked(driver.cuCtxSynchronize)  # a non-blocking stream would not wait for the copies
        with memory.zeros(flush_bytes * call.timed):
            cuda.checked(driver.cuEventRecord, started, _STREAM)
            entry.call(call, mirror.pointers.__getitem__)
            cuda.checked(driver.cuEventRecord, ended, _STREAM)
            cuda.checked(driver.cuEventSynchronize, ended)
            late = clocked(cuda.checked, driver.cuCtxSynchronize)
        mirror.bring_back()
        entry.store_returned(call)
        if not call.timed:
            tell_activity({}, _UNCHECKED)
        return cuda.elapsed_ns(started, ended) + late * (late > _IDLE_WAIT_NS)

    return launch
