"""Loads and calls a C or C++ kernel, inside its own process."""

import ctypes
import marshal
import os
import struct

from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import ERRNO, UNLOADABLE, Call, KernelFaultError, Launch, Load, clocked, obstacle_of
from app.sandbox.loading import address_of, open_library

_ELF = b"\x7fELF"
_CALLER = "./caller.so"
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_char_p, use_errno=True)


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _with_libraries(bundle: dict[str, bytes]) -> int:
    """A prebuilt library is found by its own name only once it is loaded, so those that others need go first."""
    for path, content in bundle.items():
        with open(path or _CALLER, "wb") as file:  # noqa: PTH123 (pathlib would slow every fork)
            file.write(content)
    waiting = [path for path in bundle if path]
    while waiting:
        errors = {}
        for path in waiting:
            try:
                open_library(path, os.RTLD_LAZY | os.RTLD_GLOBAL | os.RTLD_DEEPBIND)
            except OSError as error:
                errors[path] = OSError(str(error).removeprefix(f"{path}: "))
        if len(errors) == len(waiting):
            raise errors[waiting[0]]
        waiting = list(errors)
    # Its own library first, or an entry named `tanh` would lose to the C library's.
    return open_library(_CALLER, os.RTLD_NOW | os.RTLD_GLOBAL | os.RTLD_DEEPBIND)


def _load(artifact: int) -> Launch:
    path = f"/proc/self/fd/{artifact}"
    try:
        if os.pread(artifact, len(_ELF), 0) == _ELF:
            library = open_library(path)
        else:
            library = _with_libraries(marshal.loads(os.pread(artifact, os.fstat(artifact).st_size, 0)))
        entry = _Entry(address_of(library, b"kverify_launch"))
    except (OSError, ValueError, EOFError) as error:
        problem = str(error).removeprefix(f"{path}: ")
        obstacle = "this worker can't load a library" if any(each in problem for each in UNLOADABLE) else None
        raise KernelFaultError(f"the kernel does not link: {problem}", obstacle=obstacle) from error

    def launch(call: Call) -> int:
        scalars, slots = [], []
        for _, value, shape, _, _ in call.arguments:
            if shape is None:
                scalars.append(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value))
            slots.append(ctypes.addressof(scalars[-1]) if shape is None else value)
        ctypes.set_errno(0)
        elapsed = clocked(entry, struct.pack("P" * len(slots), *slots))
        if obstacle_of(code := ctypes.get_errno()):
            os.write(CHANNEL, ERRNO + struct.pack("q", code))
        return elapsed

    return launch
