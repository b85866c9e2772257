"""Loads and calls a C or C++ kernel, inside its own process."""

import ctypes
import marshal
import os
import struct
from pathlib import Path

from app.sandbox.confine import libc
from app.sandbox.fork_server import CHANNEL
from app.sandbox.kernel_host import ERRNO, UNLOADABLE, Call, KernelFaultError, Launch, Load, clocked, obstacle_of

_ELF = b"\x7fELF"
_CALLER = "./caller.so"
_dlopen = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(("dlopen", libc))
_dlerror = ctypes.CFUNCTYPE(ctypes.c_char_p)(("dlerror", libc))


def open_device(address: str, sanitized: bool) -> Load:
    return _load


def _open(path: str, mode: int) -> int:
    """Not through `CDLL`, which binds every function at once, even those that are never called."""
    if handle := _dlopen(os.fsencode(path), mode):
        return int(handle)
    raise OSError(_dlerror().decode(errors="replace").removeprefix(f"{path}: "))


def _with_libraries(bundle: dict[str, bytes]) -> ctypes.CDLL:
    """A prebuilt library is found by its own name only once it is loaded, so those that others need go first."""
    for path, content in bundle.items():
        Path(path or _CALLER).write_bytes(content)
    waiting = [path for path in bundle if path]
    while waiting:
        errors = {}
        for path in waiting:
            try:
                _open(path, os.RTLD_LAZY | os.RTLD_GLOBAL | os.RTLD_DEEPBIND)
            except OSError as error:
                errors[path] = error
        if len(errors) == len(waiting):
            raise errors[waiting[0]]
        waiting = list(errors)
    # Its own library first, or an entry named `tanh` would lose to the C library's.
    return ctypes.CDLL(_CALLER, os.RTLD_GLOBAL | os.RTLD_DEEPBIND, use_errno=True)


def _load(artifact: int) -> Launch:
    path = f"/proc/self/fd/{artifact}"
    try:
        if os.pread(artifact, len(_ELF), 0) == _ELF:
            entry = ctypes.CDLL(path, use_errno=True).kverify_launch
        else:
            entry = _with_libraries(marshal.loads(os.pread(artifact, os.fstat(artifact).st_size, 0))).kverify_launch
    except (OSError, AttributeError, ValueError, EOFError) as error:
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
