"""Linux calls that some builds of Python lack, such as conda's, which are made against an old C library."""

import fcntl
import os

from app.sandbox.confine import syscall

# The numbers below are from the kernel's headers linux/fcntl.h, linux/memfd.h and asm-generic/unistd.h.
SEAL_SEAL, SEAL_SHRINK, SEAL_GROW, SEAL_WRITE = 1, 2, 4, 8
_ADD_SEALS = 1033
_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
# Older than Linux 5.1, since when a new call has one number on every architecture.
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279, "riscv64": 279, "ppc64le": 360, "s390x": 350}


def memfd_create(name: str) -> int:
    """The descriptor of a new file in memory, which can be sealed."""
    return syscall("memfd_create", _MEMFD_CREATE[os.uname().machine], name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)


def add_seals(descriptor: int, seals: int) -> None:
    fcntl.fcntl(descriptor, _ADD_SEALS, seals)


def pidfd_open(pid: int) -> int:
    return syscall("pidfd_open", _PIDFD_OPEN, pid, 0)


def pidfd_send_signal(descriptor: int, signal: int) -> None:
    syscall("pidfd_send_signal", _PIDFD_SEND_SIGNAL, descriptor, signal, None, 0)
