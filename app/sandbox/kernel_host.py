"""The kernel's own process: it maps the tensors between guard regions, loads the kernel, and launches it when told."""

import ctypes
import errno
import os
import resource
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from app.sandbox import messages
from app.sandbox.confine import libc, limit_growth
from app.sandbox.fork_server import CHANNEL, imported
from app.sandbox.loading import EVERY_LIBRARY, address_of
from app.sandbox.mapping import HUGE_PAGE, prefault, reserve, share, whole_huge_pages

GUARD = 64 << 20
"""Unmapped bytes on each side of every buffer."""

READY, LOADED, REFUSED, DONE, FAULT = b"ready", b"loaded", b"refused", b"done", b"fault\0\0\0"
RAISED, STRAY, BROKEN = b"raised", b"stray", b"broken"
OBSTACLE, ERRNO = b"obstacle", b"errno\0\0\0"
"""These come before a reply, and say what the host refused."""
COMPILING, COMPILED, EMULATING, ACTIVITY = b"compiling", b"compiled", b"emulating", b"activity"
"""So do these, from a kernel with host code: what its time goes to, and what it has launched."""
EXTENSION_PART, EXTENSION = b"extension part", b"extension"
"""It asks for a PyTorch extension in parts, and then waits for the library's descriptor."""
DEVICE_ADDRESSES = range(1 << 44, 1 << 46)
"""A host launcher's pointers on the virtual GPU. Nothing is mapped there, so host code that follows one faults."""
UNLOADABLE = ("cannot open shared object file", "failed to map segment")
"""In the dynamic linker's words."""

_CHANNEL_KIND = (socket.AF_UNIX, socket.SOCK_SEQPACKET)
_Prepare = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)
_FORBIDDEN = "the sandbox forbids something that the kernel does"
_OBSTACLES = {
    **dict.fromkeys([errno.EPERM, errno.EACCES, errno.EROFS, errno.EXDEV, errno.ECHILD], _FORBIDDEN),
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], "the worker's temporary folder is full"),
    **dict.fromkeys([errno.EFBIG, errno.EMFILE, errno.ENFILE], "the kernel went past the sandbox's limits on files"),
    errno.ENOENT: "the kernel needs a file that this worker lacks, or that the sandbox hides",
    errno.ENOMEM: "the kernel was refused memory (KVERIFY_KERNEL_MEMORY sets its limit)",
}


def obstacle_of(code: int) -> str | None:
    """What the host has refused, if a call that fails with this code says that."""
    return _OBSTACLES.get(code)


class Window(NamedTuple):
    """Whole pages of the arena, which hold one buffer and the slack around it."""

    address: int
    offset: int
    length: int
    pieces: int = 1
    span: int = 0
    """It is mapped in equal pieces, evenly spread over this many bytes."""

    def map(self, arena: int) -> None:
        size = self.length // self.pieces
        step = (self.span - size) // max(self.pieces - 1, 1)
        for piece in range(self.pieces):
            share(self.address + piece * step, size, arena, self.offset + piece * size)
            prefault(self.address + piece * step, size)


class Argument(NamedTuple):
    dtype: str
    value: Any
    """A scalar's value, or a tensor's address."""
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None
    overread: int = 0
    """The bytes after a tensor that the kernel may read."""


class Call(NamedTuple):
    """One launch."""

    arguments: Sequence[Argument]
    windows: Sequence[Window]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    timed: bool
    config: int = 0
    """Which of an autotuner's configs to take."""


class KernelFaultError(Exception):
    """The kernel could not be loaded or launched, by its own fault unless there is an `obstacle`."""

    def __init__(
        self,
        message: str,
        line: int | None = None,
        *,
        file: str | None = None,
        out_of_bounds: bool = False,
        obstacle: str | None = None,
    ) -> None:
        super().__init__(message)
        self.obstacle = obstacle
        self.line = line
        self.file = file
        self.out_of_bounds = out_of_bounds

    def encoded(self) -> bytes:
        in_file = f"\0{self.file}" if self.file else ""
        return f"{self.out_of_bounds:d} {self.line or 0} {str(self)[:2000]}{in_file}".encode(errors="replace")


class StrayWriteError(Exception):
    """A device wrote outside a window. `address` is where that would be in this process."""

    def __init__(self, address: int) -> None:
        self.address = address


class DeviceError(Exception):
    """The device or its driver failed. Never the kernel's fault."""


Launch = Callable[[Call], int]
"""Returns how many nanoseconds the kernel took."""
Load = Callable[[int], Launch]
"""From the descriptor of an artifact. A loader module's `open_device(address, sanitized)` returns one."""


def clocked(function: Callable[..., object], *arguments: object, now: Callable[[], int] = time.perf_counter_ns) -> int:
    started = now()
    function(*arguments)
    return now() - started


def _sanitizer_marks(name: str, spans: Sequence[tuple[int, int]]) -> None:
    for address, length in spans:
        getattr(libc, name)(ctypes.c_void_p(address), ctypes.c_size_t(length))


def main(confine: Callable[[], None], loader_module: str, sanitized: bool) -> None:
    """trap.c has to be loaded already, for all to see."""
    loader = imported(loader_module)
    prepare = _Prepare(address_of(EVERY_LIBRARY, b"kverify_prepare"))
    channel = socket.SocketType(*_CHANNEL_KIND, 0, CHANNEL)
    pages_in_use = os.open("/proc/self/statm", os.O_RDONLY)
    confine()

    def receive() -> tuple[Any, list[int]]:
        try:
            return messages.receive(channel)
        except EOFError:
            os._exit(0)

    while isinstance((order := receive())[0], str):  # the address of a GPU that its job is about to wait for
        getattr(loader, "open_ahead", str)(order[0])
        channel.send(READY)
    (span, allowance, device, on_gpu), (arena,) = order
    load: Load = loader.open_device(device, sanitized)
    prepare(CHANNEL, not sanitized)  # after the runtime, which may install handlers of its own
    base = whole_huge_pages(reserve(None, span + HUGE_PAGE))
    # A GPU's driver reserves address space for all the device memory that it hands out.
    limit_growth(resource.RLIMIT_DATA if on_gpu else resource.RLIMIT_AS, os.read(pages_in_use, 128), allowance)
    os.close(pages_in_use)
    channel.send(READY + str(base).encode())

    mapped: list[Window] = []
    poisoned: Sequence[tuple[int, int]] = ()
    launch: Launch | None = None
    while True:
        (command, *details), descriptors = receive()
        if command == "map":
            for window in mapped:
                reserve(window.address, window.span)
            mapped = [Window(base + address, *others) for address, *others in details[0]]
            for window in mapped:
                window.map(arena)
            continue
        if command == "exit":
            return
        try:
            if command == "load":
                launch = load(descriptors[0])
                reply = LOADED
            else:
                assert launch is not None
                arguments, slack, *geometry = details
                if sanitized and hasattr(libc, "__asan_poison_memory_region"):
                    _sanitizer_marks("__asan_unpoison_memory_region", poisoned)
                    _sanitizer_marks("__asan_poison_memory_region", poisoned := slack)
                reply = DONE + b"%d" % launch(Call([Argument(*each) for each in arguments], mapped, *geometry))
        except KernelFaultError as error:
            if error.obstacle:
                channel.send(OBSTACLE + error.obstacle.encode(errors="replace")[:2000])
            reply = (REFUSED if command == "load" else RAISED) + error.encoded()
        except StrayWriteError as error:
            reply = STRAY + b"%d" % error.address
        except (DeviceError, OSError) as error:  # what the kernel itself raises has become a `KernelFaultError`
            reply = BROKEN + str(error).encode(errors="replace")[:2000]
        channel.send(reply)
