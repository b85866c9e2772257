"""The CUDA runtime that a kernel's extensions call on the virtual GPU."""

import contextlib
from collections.abc import Iterator

from app.backends.runtimes import virtual
from app.backends.runtimes.cudart.calls import Runtime
from app.backends.runtimes.project_imports import submitted_files
from app.backends.runtimes.pytorch.memory import Memory
from app.backends.runtimes.virtual_device import VirtualDevice
from app.virtual_gpu import Fault, Module


def runtime_for_extensions(device: VirtualDevice, memory: Memory) -> Runtime:
    @contextlib.contextmanager
    def reported() -> Iterator[None]:
        with virtual.reported():
            try:
                yield
            except Fault as fault:
                for each in memory.allocations(on_host=True):
                    if fault.address and 0 <= fault.address - each.address < each.content.size:
                        fault.kind, fault.space = "launch", None
                        fault.args = (f"the GPU can't reach {each.name}, which is on the host; give it a device",)
                raise

    runtime = Runtime(device, lambda ptx: Module(ptx.decode(errors="replace"), *submitted_files()), reported)
    runtime.memory.is_host_readable = True
    return runtime
