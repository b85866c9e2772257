"""The memory that a worker shares with a kernel's process. It is kept between jobs, as fresh pages are slow."""

import mmap
import os

import numpy as np
import numpy.typing as npt

from app.sandbox import linux
from app.sandbox.confine import libc
from app.sandbox.mapping import HUGE_PAGE, NO_RESERVE, share, whole_huge_pages

STRIPE = 8 * HUGE_PAGE

_MADV_COLLAPSE = 25
# Pages that are never touched cost nothing, and small jobs then never outgrow it.
_SMALLEST = 8 << 20
_FIXED_SIZE = linux.SEAL_SHRINK | linux.SEAL_GROW | linux.SEAL_SEAL


def sealed_copy(content: bytes) -> int:
    """A descriptor of a file in memory that nobody can change."""
    descriptor = linux.memfd_create("library")
    written = 0
    while written < len(content):
        written += os.write(descriptor, content[written:])
    linux.add_seals(descriptor, _FIXED_SIZE | linux.SEAL_WRITE)
    return descriptor


class Arena:
    def __init__(self, size: int = 0) -> None:
        self.size = whole_huge_pages(max(size, _SMALLEST))
        self.descriptor = linux.memfd_create("tensors")
        os.ftruncate(self.descriptor, self.size)
        # A kernel that shrank it could crash the worker.
        linux.add_seals(self.descriptor, _FIXED_SIZE)
        # The file is mapped over an aligned part of this, which unmaps it once no array refers to it.
        room = np.frombuffer(mmap.mmap(-1, self.size + HUGE_PAGE, mmap.MAP_PRIVATE | NO_RESERVE), np.uint8)
        self._address = whole_huge_pages(room.ctypes.data)
        share(self._address, self.size, self.descriptor, 0)
        self.bytes: npt.NDArray[np.uint8] = room[self._address - room.ctypes.data :][: self.size]
        self.used = 0

    @property
    def is_oversized(self) -> bool:
        return self.size > max(2 * self.used, _SMALLEST)

    def use_huge_pages(self, start: int) -> None:
        """For the `STRIPE` from here on. They are quicker to make, and take no time to map into another process."""
        stripe = self.bytes[start : start + STRIPE]
        stripe[::HUGE_PAGE] = 0  # only ranges that hold a page are collapsed
        libc.madvise(self._address + start, stripe.size, _MADV_COLLAPSE)  # fails before Linux 6.1, at no harm

    def clear(self, part: slice) -> None:
        """The next job's kernel must not see this one's tensors."""
        self.bytes[part].fill(0)

    def close(self) -> None:
        os.close(self.descriptor)
        del self.bytes
