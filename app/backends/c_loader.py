"""Loads and calls a C or C++ kernel, inside its own process."""

import ctypes

from app.sandbox.kernel_host import Call, KernelFaultError, Launch, Load, clocked


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _load(library: int) -> Launch:
    path = f"/proc/self/fd/{library}"
    try:
        entry = ctypes.CDLL(path).kverify_launch
    except (OSError, AttributeError) as error:
        raise KernelFaultError(f"the kernel does not link: {str(error).removeprefix(f'{path}: ')}") from error
    entry.restype = None

    def launch(call: Call) -> int:
        arguments = call.arguments
        scalars = {
            position: ctypes.c_double(each.value) if isinstance(each.value, float) else ctypes.c_int64(each.value)
            for position, each in enumerate(arguments)
            if each.shape is None
        }
        slots = [ctypes.addressof(scalars[at]) if at in scalars else each.value for at, each in enumerate(arguments)]
        return clocked(entry, (ctypes.c_void_p * len(slots))(*slots))

    return launch
