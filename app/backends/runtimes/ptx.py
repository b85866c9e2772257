"""Reading a kernel's signature from its PTX."""

import re

from app.backends.runtimes.exchange import MISFIT
from app.sandbox.kernel_host import KernelFaultError

_PARAMETER = re.compile(r"\.param (?:\.align \d+ )?\.([a-z])(\d+)[^,\[]*(?:\[(\d+)\])?")


def parameters_of(ptx: str, name: str) -> list[tuple[str, int]]:
    """Each one's kind (`f` float, `u` or `s` integer, `b` plain bytes) and size."""
    entry = re.search(rf"\.entry {re.escape(name)}\(([^)]*)\)", ptx)
    if entry is None:
        there = ", ".join(re.findall(r"\.entry (\w+)", ptx)) or "none"
        raise KernelFaultError(f"{MISFIT}: no __global__ function is named {name}; there is {there}")
    return [(kind, int(bits) // 8 * int(count or 1)) for kind, bits, count in _PARAMETER.findall(entry[1])]
