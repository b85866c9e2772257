"""The system calls that confined code may make. Any other fails with EPERM.

Left out on purpose: sockets; signals to others; leaving the process group; changing a file's mode, owner or times,
which Landlock does not cover; memory that no limit counts (memfd, System V); and timers and asynchronous I/O, which
could wake a stopped kernel or write to its outputs.
"""

import contextlib
import errno
import fcntl
import os
import signal
import socket
import termios
from functools import cache

from app.sandbox.confine import OWN_PID
from app.sandbox.linux import memfd_create

_ALWAYS = """
    read readv pread64 preadv write writev pwrite64 pwritev lseek close close_range dup dup2 dup3 pipe pipe2 eventfd2
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64 getcwd
    chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate fsync fdatasync fadvise64 umask
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait sendto recvfrom sendmsg recvmsg
    brk mmap munmap mremap mprotect madvise mincore msync membarrier get_mempolicy
    futex set_robust_list set_tid_address rseq arch_prctl sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_get_priority_min sched_get_priority_max getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall pause
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage getrlimit setrlimit sysinfo
    uname getrandom getpid gettid getppid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups
    exit exit_group
"""
_SPAWNING = "fork vfork execve wait4 waitid flock"
# What GPU drivers ask for.
_GPU = """
    memfd_create mlock munlock mbind set_mempolicy getpriority
    bind listen setsockopt getsockopt getsockname shutdown timerfd_create timerfd_settime
"""
# With these a process could signal others, so beside submitted host code only some of their uses are allowed.
_GPU_ALONE = "ioctl fcntl prctl sched_setaffinity"
_GPU_IOCTL_TYPES = (0, ord("F"), ord("G"))  # NVIDIA's unified memory, its main driver, and WSL's
_SOCKET_TYPE = 0xF
_GPU_TOOL = "connect accept accept4 mknod mknodat fallocate"
# By number, since an older libseccomp lacks their names.
_LANDLOCK = range(444, 447)
_RECENT = {"close_range": 436, "faccessat2": 439}
_FCNTL_COMMANDS = (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL)
_CLONE_THREAD = 0x10000
_CLONE_NAMESPACES = 0x7E020000
_PR_SET_NAME = 15
_BINARY_TREE = 2


@cache
def program(*, spawning: bool, gpu: bool = False, gpu_tool: bool = False, host_code: bool = False) -> bytes:
    """The compiled filter. Threads are always allowed; with `spawning`, processes are too."""
    # Importing it fails where libseccomp is missing, which must not stop `--sandbox off`.
    from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, TRAP, Arg, Attr, SyscallFilter

    rules = SyscallFilter(ERRNO(errno.EPERM))
    with contextlib.suppress(OSError):  # new in libseccomp 2.5
        rules.set_attr(Attr.CTL_OPTIMIZE, _BINARY_TREE)  # Linux runs a new filter on every call number, to cache it
    for name in " ".join(
        [_ALWAYS, _SPAWNING * spawning, _GPU * gpu, _GPU_ALONE * (gpu and not host_code), _GPU_TOOL * gpu_tool]
    ).split():
        rules.add_rule(ALLOW, _RECENT.get(name, name))
    for name in ("socket", "socketpair") if gpu else ():
        # A datagram needs no `connect` to reach another process.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET, *([] if host_code else [socket.SOCK_DGRAM])):
            rules.add_rule(ALLOW, name, Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, _SOCKET_TYPE, kind))
    for letter in _GPU_IOCTL_TYPES if gpu and host_code else ():
        rules.add_rule(ALLOW, "ioctl", Arg(1, MASKED_EQ, 0xFF00, letter << 8))
    if gpu_tool:
        rules.add_rule(ALLOW, "kill", Arg(1, EQ, 0))  # only asks whether a process lives
        for number in _LANDLOCK:
            rules.add_rule(ALLOW, number)
    required = 0 if spawning else _CLONE_THREAD
    rules.add_rule(ALLOW, "clone", Arg(0, MASKED_EQ, _CLONE_NAMESPACES | required, required))
    # Its flags are out of a filter's sight. ENOSYS makes the C library fall back on clone.
    rules.add_rule(ERRNO(errno.ENOSYS), "clone3")
    # A process that kills itself dies of SIGSYS instead, so a SIGKILL has always come from outside.
    for name, number in (("kill", 1), ("tgkill", 2)):
        rules.add_rule(ALLOW, name, Arg(0, EQ, OWN_PID), Arg(number, NE, signal.SIGKILL))
        rules.add_rule(TRAP, name, Arg(0, EQ, OWN_PID), Arg(number, EQ, signal.SIGKILL))
    for name in ("prlimit64", "sched_setaffinity"):
        rules.add_rule(ALLOW, name, Arg(0, EQ, 0))
    for command in _FCNTL_COMMANDS:
        rules.add_rule(ALLOW, "fcntl", Arg(1, EQ, command))
    for request in (termios.TCGETS, termios.FIOCLEX, termios.FIONBIO):
        rules.add_rule(ALLOW, "ioctl", Arg(1, EQ, request))
    rules.add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_NAME))
    # Before its third version, Landlock lets O_RDONLY | O_TRUNC empty any readable file.
    for name, flags in (("open", 1), ("openat", 2)):
        rules.add_rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_TRUNC, 0))
        for mode in (os.O_WRONLY, os.O_RDWR):
            rules.add_rule(ALLOW, name, Arg(flags, MASKED_EQ, os.O_ACCMODE, mode))

    with os.fdopen(memfd_create("filter"), "w+b") as exported:
        rules.export_bpf(exported)
        exported.seek(0)
        return exported.read()
