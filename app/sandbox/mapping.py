"""Mapping memory at chosen addresses, which Python's own `mmap` can't."""

import ctypes
import mmap

from app.sandbox.confine import libc

HUGE_PAGE = 2 << 20
NO_RESERVE = 0x4000

_PROT_NONE, _MAP_FIXED, _MADV_POPULATE_READ = 0, 0x10, 22
_MAP_FAILED = ctypes.c_void_p(-1).value

libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def whole_huge_pages(size: int) -> int:
    return -(-size // HUGE_PAGE) * HUGE_PAGE


def _map(address: int | None, length: int, protection: int, flags: int, descriptor: int = -1, offset: int = 0) -> int:
    mapped: int = libc.mmap(address, length, protection, flags, descriptor, offset)
    if mapped == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), "mmap failed")
    return mapped


def reserve(address: int | None, length: int) -> int:
    """Addresses that fault when touched."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE | (_MAP_FIXED if address else 0)
    return _map(address, length, _PROT_NONE, flags)


def share(address: int, length: int, descriptor: int, offset: int) -> None:
    _map(address, length, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED, descriptor, offset)


def prefault(address: int, length: int) -> None:
    libc.madvise(address, length, _MADV_POPULATE_READ)  # only a speed-up, so it may fail
