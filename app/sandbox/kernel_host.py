"""The kernel's own process: it maps the tensors between guard regions, loads the kernel, and launches it when told."""

import ctypes
import importlib
import marshal
import mmap
import os
import resource
import socket
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from app.sandbox.confine import libc, limit
from app.sandbox.fork_server import CHANNEL, MESSAGE_BYTES

GUARD = 64 << 20
"""Unmapped bytes on each side of every buffer."""

READY, LOADED, REFUSED, DONE, FAULT = b"ready", b"loaded", b"refused", b"done", b"fault\0\0\0"

_PROT_NONE, _MAP_FIXED, _MAP_NORESERVE, _MADV_POPULATE_READ = 0, 0x10, 0x4000, 22
_MAP_FAILED = ctypes.c_void_p(-1).value

libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class Window(NamedTuple):
    """Whole pages of the arena, which hold one buffer and the slack around it."""

    address: int
    offset: int
    length: int


class Argument(NamedTuple):
    dtype: str
    value: Any
    """A scalar's value, or a tensor's address."""
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None


class LoadError(Exception):
    """The built kernel can't be loaded, by its own fault."""


Launch = Callable[[Sequence[Argument]], None]


def _map(address: int | None, length: int, protection: int, flags: int, descriptor: int = -1, offset: int = 0) -> int:
    mapped: int = libc.mmap(address, length, protection, flags, descriptor, offset)
    if mapped == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), "mmap failed")
    return mapped


def _reserve(address: int | None, length: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE | (_MAP_FIXED if address else 0)
    return _map(address, length, _PROT_NONE, flags)


def _sanitizer_marks(name: str, spans: Sequence[tuple[int, int]]) -> None:
    for address, length in spans:
        getattr(libc, name)(ctypes.c_void_p(address), ctypes.c_size_t(length))


def main(confine: Callable[[], None], loader_module: str, sanitized: bool) -> None:
    loader = importlib.import_module(loader_module)
    channel = socket.socket(fileno=CHANNEL)
    pages_in_use = os.open("/proc/self/statm", os.O_RDONLY)
    confine()

    def receive() -> tuple[Any, list[int]]:
        message, descriptors, _, _ = socket.recv_fds(channel, MESSAGE_BYTES, 1)
        if not message:
            os._exit(0)
        return marshal.loads(message), descriptors

    # The descriptor stays open: the loader would take another library under the same path for this one.
    _, (trap,) = receive()
    ctypes.CDLL(f"/proc/self/fd/{trap}").kverify_prepare(CHANNEL, not sanitized)

    (span, allowance), (arena,) = receive()
    base = _reserve(None, span)
    # Counted from here, since a sanitizer has already reserved terabytes.
    limit(resource.RLIMIT_AS, int(os.read(pages_in_use, 64).split()[0]) * mmap.PAGESIZE + allowance)
    os.close(pages_in_use)
    channel.send(READY + str(base).encode())

    mapped: list[Window] = []
    poisoned: Sequence[tuple[int, int]] = ()
    launch: Launch | None = None
    while True:
        (command, *details), descriptors = receive()
        if command == "map":
            for window in mapped:
                _reserve(window.address, window.length)
            mapped = [Window(*each) for each in details[0]]
            for address, offset, length in mapped:
                _map(address, length, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED, arena, offset)
                libc.madvise(address, length, _MADV_POPULATE_READ)  # only a speed-up, so it may fail
        elif command == "load":
            try:
                launch = loader.load(descriptors[0], *details)
                channel.send(LOADED)
            except LoadError as error:
                channel.send(REFUSED + str(error).encode(errors="replace")[:2000])
        elif launch is not None:
            arguments, slack = details
            if sanitized:
                _sanitizer_marks("__asan_unpoison_memory_region", poisoned)
                _sanitizer_marks("__asan_poison_memory_region", poisoned := slack)
            launch([Argument(*each) for each in arguments])
            channel.send(DONE)
