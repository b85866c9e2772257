"""The memory that a worker shares with a kernel's process. It is kept between jobs, as fresh pages are slow."""

import fcntl
import mmap
import os

import numpy as np
import numpy.typing as npt

# Pages that are never touched cost nothing, and small jobs then never outgrow it.
_SMALLEST = 32 << 20
_FIXED_SIZE = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL


def sealed_copy(content: bytes) -> int:
    """A descriptor of a file in memory that nobody can change."""
    descriptor = os.memfd_create("library", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(content)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _FIXED_SIZE | fcntl.F_SEAL_WRITE)
    return descriptor


class Arena:
    def __init__(self, size: int = 0) -> None:
        self.size = max(size, _SMALLEST)
        self.descriptor = os.memfd_create("tensors", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(self.descriptor, self.size)
        # A kernel that shrank it could crash the worker.
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, _FIXED_SIZE)
        self.bytes: npt.NDArray[np.uint8] = np.frombuffer(mmap.mmap(self.descriptor, self.size), np.uint8)
        self.used = 0

    def clear(self) -> None:
        """The next job's kernel must not see this one's tensors."""
        self.bytes[: self.used] = 0
        self.used = 0

    def close(self) -> None:
        os.close(self.descriptor)
        del self.bytes
