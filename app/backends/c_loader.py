"""Loads and calls a C or C++ kernel, inside its own process."""

import ctypes
import os
import struct

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import ERRNO, UNLOADABLE, Call, KernelFaultError, Launch, Load, clocked, obstacle_of


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _load(library: int) -> Launch:
    path = f"/proc/self/fd/{library}"
    try:
        entry = ctypes.CDLL(path, use_errno=True).kverify_launch
    except (OSError, AttributeError) as error:
        problem = str(error).removeprefix(f"{path}: ")
        obstacle = "this worker can't load a library" if any(each in problem for each in UNLOADABLE) else None
        raise KernelFaultError(f"the kernel does not link: {problem}", obstacle=obstacle) from error
    entry.restype = None

    def launch(call: Call) -> int:
        arguments = call.arguments
        scalars = {
            position: ctypes.c_double(each.value) if isinstance(each.value, float) else ctypes.c_int64(each.value)
            for position, each in enumerate(arguments)
            if each.shape is None
        }
        slots = [ctypes.addressof(scalars[at]) if at in scalars else each.value for at, each in enumerate(arguments)]
        ctypes.set_errno(0)
        elapsed = clocked(entry, (ctypes.c_void_p * len(slots))(*slots))
        if obstacle_of(code := ctypes.get_errno()):
            os.write(CHANNEL, ERRNO + struct.pack("q", code))
        return elapsed

    return launch
