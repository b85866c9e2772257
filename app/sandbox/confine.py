"""Confining the calling process, for good. Call it right after a fork: threads that already run would stay free."""

import ctypes
import os
import resource
import signal
import struct
from collections.abc import Callable
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)
_capset = libc.capset
libc.syscall.argtypes = (ctypes.c_void_p,) * 6
libc.prctl.argtypes = (ctypes.c_void_p,) * 5

OWN_PID = 0x7E57AB1E
"""Stands for the process's own id in a seccomp program, which is compiled before the fork."""

# The numbers below are from the kernel's headers linux/prctl.h and linux/capability.h.
_SET_PDEATHSIG, _SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 22, 36, 38
_SECCOMP_FILTER = 2
_OWN_CAPABILITIES, _NO_CAPABILITIES = struct.pack("Ii", 0x20080522, 0), bytes(24)

SYSTEM_PATHS = (
    *("/bin", "/lib", "/lib32", "/lib64", "/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/usr/libexec"),
    *("/usr/local/include", "/usr/local/lib", "/etc/ld.so.cache", "/proc/cpuinfo", "/sys/devices/system"),
    *("/dev/random", "/dev/urandom", "/dev/zero"),
)


class Policy(NamedTuple):
    """What a confined process may do, beyond reading the system's programs, libraries and headers."""

    seccomp: bytes
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    spawning: bool = False
    landlock_abi: int = 0
    """With 0, namespaces hide the other files instead."""


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def checked(result: int, call: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{call}: {os.strerror(code)}")
    return result


def syscall(call: str, *arguments: int | bytes | None) -> int:
    return checked(libc.syscall(*(*arguments, 0, 0, 0, 0, 0)[:6]), call)


def _prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    checked(libc.prctl(option, value, pointer, 0, 0), "prctl")


def die_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    _prctl(_SET_CHILD_SUBREAPER, 1)


def limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (most, most))


def limit_growth(kind: int, statm: bytes, allowance: int) -> None:
    """Limit memory to what /proc/self/statm shows and `allowance` more: a runtime may have reserved terabytes."""
    pages = statm.split()[0 if kind == resource.RLIMIT_AS else 5]
    limit(kind, int(pages) * resource.getpagesize() + allowance)


def confine(policy: Policy, restrict_files: Callable[[], None]) -> None:
    if len(os.listdir("/proc/self/task")) > 1:
        raise OSError("a library has started a thread, which could not be confined")
    _prctl(_SET_NO_NEW_PRIVS, 1)
    restrict_files()
    checked(_capset(_OWN_CAPABILITIES, _NO_CAPABILITIES), "capset")
    program = policy.seccomp.replace(struct.pack("I", OWN_PID), struct.pack("I", os.getpid()))
    _prctl(_SET_SECCOMP, _SECCOMP_FILTER, bytes(_Filter(len(program) // 8, program)))
