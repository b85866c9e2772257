"""Keeping a process from all files but a few where there is no Landlock: it gets a root that holds only those.

It uses no call newer than Linux 3.8, since the hosts without Landlock are old ones, or gVisor.
"""

import contextlib
import ctypes
import os
import signal
import stat
import sys
from typing import NoReturn

from app.sandbox.confine import SYSTEM_PATHS, Policy, checked, die_with_parent, libc, syscall

# The numbers below are from the kernel's headers linux/sched.h and linux/mount.h.
_NEW_MOUNTS, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_PROC_FLAGS = _NO_SETUID | _NO_DEVICES | _NO_EXEC
_DETACH = 2
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41, "riscv64": 41, "ppc64le": 203, "s390x": 217}

_OLD, _NEW = "/old", "/new"
_MOST_LINKS = 40
# Landlock lets a process follow any link. These are the ones that programs and libraries are found through.
_ALTERNATIVES = "/etc/alternatives"
_DEVICE_LINKS = ("/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")
# What runtimes and sanitizers read of /proc/self.
_OWN_ENTRIES = ("auxv", "cgroup", "cmdline", "environ", "limits", "maps", "mounts", "smaps", "stat", "statm", "status")


def enter(policy: Policy) -> None:
    """With `policy.spawning` it may return in a new process, for which this one then stands in."""
    folder = os.getcwd()
    _take_own_mounts()
    mount_points = _mount_points()
    own_proc = policy.spawning and _can_mount_proc(mount_points)
    if own_proc:
        _hide_other_processes()
    root = _Root(policy, mount_points)
    # Any folder would do to hold the workplace for a moment. Pivoting moves it away again.
    _mount("tmpfs", "/dev", "tmpfs", _NO_SETUID)
    os.mkdir(f"/dev{_OLD}")
    os.mkdir(f"/dev{_NEW}")
    _pivot("/dev", f"/dev{_OLD}")
    _mount("tmpfs", _NEW, "tmpfs", _NO_SETUID | _NO_DEVICES)
    root.fill(own_proc=own_proc)
    os.mkdir(_NEW + _OLD)
    _pivot(_NEW, _NEW + _OLD)
    checked(libc.umount2(_OLD.encode(), _DETACH), "umount")
    os.rmdir(_OLD)
    _make_read_only("/")
    os.chdir(folder)


def protect_interpreter() -> None:
    """For a fork server, first of all. Its children reach Python's file through /proc/self/exe, on the mount that it
    was started from. Linux lets nobody write to a running program, but gVisor does: there it starts again, from a
    read-only mount."""
    try:
        os.close(os.open("/proc/self/exe", os.O_WRONLY))
    except OSError:
        return
    program = os.readlink("/proc/self/exe")
    if os.statvfs(program).f_flag & os.ST_RDONLY:
        raise OSError(f"{program} can be written even on a read-only mount")
    _take_own_mounts()
    _mount(program, program, None, _BIND)
    _make_read_only(program)
    os.execv(sys.executable, sys.orig_argv)


def _take_own_mounts() -> None:
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(_NEW_USERS | _NEW_MOUNTS), "unshare")
    with contextlib.suppress(FileNotFoundError):  # gVisor lacks it, and does not need it
        _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{user} {user} 1")
    _write("/proc/self/gid_map", f"{group} {group} 1")
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)


def _can_mount_proc(mount_points: set[str]) -> bool:
    """Linux refuses that where a container has covered parts of its own."""
    if not any(each.startswith("/proc/") for each in mount_points - {"/proc/sys/fs/binfmt_misc"}):
        return True
    if trial := os.fork():
        return os.waitpid(trial, 0)[1] == 0
    libc.unshare(_NEW_PIDS | _NEW_MOUNTS)
    if first := os.fork():
        os._exit(os.waitpid(first, 0)[1] != 0)
    os._exit(libc.mount(b"proc", b"/proc", b"proc", ctypes.c_ulong(_PROC_FLAGS), None) != 0)


def _hide_other_processes() -> None:
    """The programs that it starts find their own files through /proc/self, so it needs a whole /proc of its own."""
    os.chdir("/")  # so that nothing keeps a hold on the old root
    libc.unshare(_NEW_NETWORK)  # only empties /proc/self/net, and some hosts allow no more of these
    checked(libc.unshare(_NEW_PIDS), "unshare")
    # The first process of a namespace can't be ended by its own signals, as by abort(), so it only holds that open.
    if os.fork() == 0:
        die_with_parent()
        os.closerange(0, 256)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            signal.pause()
    if child := os.fork():
        _stand_in_for(child)


def _stand_in_for(child: int) -> NoReturn:
    os.closerange(0, 256)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        libc.signal(-code, None)
        os.kill(os.getpid(), -code)
    os._exit(code & 0xFF)


class _Root:
    """What the new root will hold. It is worked out while the old one is still in place."""

    def __init__(self, policy: Policy, mount_points: set[str]) -> None:
        self._policy = policy
        self._own = f"/proc/{os.readlink('/proc/self')}"
        self._program = os.readlink("/proc/self/exe")
        self._links: dict[str, str] = {}
        self._writable: dict[str, bool] = {}
        """By each real path that is to be there."""
        self._mount_points = mount_points
        for paths, writable in (
            ((*SYSTEM_PATHS, _ALTERNATIVES, *policy.readable), False),
            (("/dev/null", *policy.writable), True),
        ):
            for path in paths:
                if not _is_within(path, "/proc") and (real := self._follow(path)):
                    self._writable[real] = writable
        for path in _DEVICE_LINKS:
            with contextlib.suppress(OSError):
                self._links[path] = os.readlink(path)
        self._follow(sys.executable)

    def _follow(self, path: str) -> str | None:
        """The real path, if there is one. The links on the way to it are noted."""
        real, left, links = "", os.path.abspath(path).split("/")[::-1], 0
        while left:
            name = left.pop()
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{real}/{name}"
                try:
                    is_link = stat.S_ISLNK(os.lstat(step).st_mode)
                except OSError:
                    return None
                if not is_link:
                    real = step
                    continue
                if (links := links + 1) > _MOST_LINKS:
                    return None
                target = self._links[step] = os.readlink(step)
                left += target.split("/")[::-1]
                real = "" if target.startswith("/") else real
        return real

    def fill(self, *, own_proc: bool) -> None:
        for path, target in self._links.items():
            os.makedirs(os.path.dirname(_NEW + path), exist_ok=True)
            os.symlink(target, _NEW + path)
        bound: list[str] = []
        for path, writable in sorted(self._writable.items()):
            if writable or not any(_is_within(path, each) for each in bound):
                self._bring(path, writable=writable)
                bound.append(path)
        os.mkdir(f"{_NEW}/proc")
        if own_proc:
            self._mount_own_proc()
        elif "/proc" in self._policy.writable:
            self._bring_proc_for_tool()
        else:
            self._bring_proc()

    def _bring(self, path: str, *, writable: bool = False) -> None:
        source, target = _OLD + path, _NEW + path
        if os.path.isdir(source):
            os.makedirs(target, exist_ok=True)
        elif not os.path.exists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
        _mount(source, target, None, _BIND | _RECURSIVE)
        if not writable:
            _make_read_only(target)
            for below in self._mount_points:
                if below != path and _is_within(below, path):
                    # One that another mount covers, or that this user can't enter, is out of reach anyway.
                    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                        if os.access(target + below.removeprefix(path), os.F_OK):
                            _make_read_only(target + below.removeprefix(path))

    def _may_read(self, path: str) -> bool:
        return any(_is_within(path, each) for each in (*SYSTEM_PATHS, *self._policy.readable))

    def _mount_own_proc(self) -> None:
        proc = f"{_NEW}/proc"
        _mount("proc", proc, "proc", _PROC_FLAGS)
        os.mkdir("/empty", 0)
        os.close(os.open("/blank", os.O_CREAT | os.O_WRONLY, 0))
        for entry in list(os.scandir(proc)):
            if not (entry.is_symlink() or entry.name == str(os.getpid())):
                shown = self._may_read(f"/proc/{entry.name}") and not entry.name.isdigit()
                _mount(entry.path if shown else "/empty" if entry.is_dir() else "/blank", entry.path, None, _BIND)
                _make_read_only(entry.path)
        if not any(_is_within(each, "/proc") for each in self._policy.writable):
            _make_read_only(proc)

    def _bring_proc_for_tool(self) -> None:
        """The host's, as under Landlock, since the process that the tool will start has no entry yet."""
        self._bring("/proc", writable=True)
        for entry in list(os.scandir(f"{_OLD}/proc")):
            if not (entry.name.isdigit() or entry.is_symlink()):
                self._bring(f"/proc/{entry.name}")

    def _bring_proc(self) -> None:
        """Entry by entry, since gVisor lets any process read another's environment."""
        for entry in list(os.scandir(f"{_OLD}/proc")):
            if self._may_read(path := f"/proc/{entry.name}") and not entry.name.isdigit():
                if entry.is_symlink():
                    os.symlink(os.readlink(entry.path), _NEW + path)
                else:
                    self._bring(path)
        if self._may_read("/proc"):
            self._bring(self._own)
        if "/proc/self/task" in self._policy.writable:
            self._bring(f"{self._own}/task", writable=True)
        if self._may_read("/proc"):
            return
        for name in ("fd", *(_OWN_ENTRIES if self._may_read("/proc/self") else ())):
            if os.path.exists(f"{_OLD}{self._own}/{name}"):
                self._bring(f"{self._own}/{name}")
        if not self._policy.spawning:  # or the programs that it starts would take this for their own
            os.symlink(self._program, f"{_NEW}{self._own}/exe")
        with contextlib.suppress(FileExistsError):
            os.symlink(os.path.basename(self._own), f"{_NEW}/proc/self")


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as listing:
        fields = [line.split(b" ")[4] for line in listing]
    return {os.fsdecode(_unescaped(each)) for each in fields}


def _unescaped(field: bytes) -> bytes:
    first, *others = field.split(b"\\")
    return first + b"".join(bytes([int(each[:3], 8)]) + each[3:] for each in others)


def _mount(source: str | None, target: str, kind: str | None, flags: int) -> None:
    names = [each and os.fsencode(each) for each in (source, target, kind)]
    checked(libc.mount(*names, ctypes.c_ulong(flags), None), f"mount {target.removeprefix(_NEW)}")


def _make_read_only(target: str) -> None:
    # A user namespace may not lift these from a mount. `statvfs` gives them under the same numbers.
    locked = os.statvfs(target).f_flag & (_NO_SETUID | _NO_DEVICES | _NO_EXEC)
    _mount(None, target, None, _REMOUNT | _BIND | _READ_ONLY | locked)


def _pivot(new: str, old: str) -> None:
    syscall("pivot_root", _PIVOT_ROOT[os.uname().machine], new.encode(), old.encode())
    os.chdir("/")


def _write(path: str, text: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)
