"""Confining the calling process, for good. Call it right after a fork: threads that already run would stay free."""

import ctypes
import os
import resource
import signal
import stat
import struct
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

OWN_PID = 0x7E57AB1E
"""Stands for the process's own id in a seccomp program, which is compiled before the fork."""

# The numbers below are from the kernel's headers linux/landlock.h, linux/prctl.h and linux/capability.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
_ALL_RIGHTS = 16
_SET_PDEATHSIG, _SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 22, 36, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522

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


def _checked(result: int, call: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{call}: {os.strerror(code)}")
    return result


def _syscall(call: str, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return _checked(libc.syscall(*words), call)


def _prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    _checked(libc.prctl(option, ctypes.c_ulong(value), pointer, None, None), "prctl")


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


def confine(policy: Policy, ruleset: int | None = None) -> None:
    """`ruleset` is the policy's `file_rules`, if they were made before the fork."""
    # The folder has two links more than the process has threads.
    if os.stat("/proc/self/task").st_nlink > 3:  # noqa: PTH116
        raise OSError("a library has started a thread, which could not be confined")
    _prctl(_SET_NO_NEW_PRIVS, 1)
    _enforce(policy, ruleset)
    _checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)), "capset")
    program = policy.seccomp.replace(struct.pack("I", OWN_PID), struct.pack("I", os.getpid()))
    instructions = ctypes.create_string_buffer(program, len(program))
    _prctl(_SET_SECCOMP, _SECCOMP_FILTER, struct.pack("HP", len(program) // 8, ctypes.addressof(instructions)))


def narrow_files(readable: tuple[str, ...], writable: tuple[str, ...]) -> None:
    """For a process that a confined tool has started: it keeps only these of the tool's rights to files."""
    _enforce(Policy(b"", readable, writable), None)


def _enforce(policy: Policy, ruleset: int | None) -> None:
    # A rule holds an inode. Unless it is open, a file in /proc gets a new one when its name leaves the cache.
    for path in (*SYSTEM_PATHS, *policy.readable, *policy.writable):
        if path.startswith("/proc/"):
            os.open(path, os.O_PATH)
    ruleset = ruleset or file_rules(policy)
    _syscall("Landlock", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def file_rules(policy: Policy) -> int:
    """The descriptor of a Landlock ruleset."""
    abi = _syscall("Landlock", _CREATE_RULESET, None, 0, _ASK_VERSION)
    handled = (1 << _RIGHTS_BY_ABI.get(abi, _ALL_RIGHTS)) - 1
    ruleset = _syscall("Landlock", _CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    for paths, rights in (((*SYSTEM_PATHS, *policy.readable), _READING), (("/dev/null", *policy.writable), handled)):
        for path in paths:
            try:
                target = os.open(path, os.O_PATH)
            except FileNotFoundError:
                continue
            granted = rights if stat.S_ISDIR(os.fstat(target).st_mode) else rights & _FILE_RIGHTS
            _syscall("Landlock", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", granted, target), 0)
            os.close(target)
    return ruleset
