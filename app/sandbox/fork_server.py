"""A process that forks children: confined ones, or workers. It never holds a seed, an expected value or a setting.

After a fork, each page that either side touches is copied, and Python touches every object that it uses. That is most
of what a small kernel's process costs. So whatever can be done once is done here, and both sides run little code.
"""

import contextlib
import gc
import importlib
import os
import resource
import signal
import socket
import sys
import time
from types import ModuleType
from typing import Any

from app.importing import seldom_collecting
from app.sandbox import confine, landlock, messages, namespaces, scratch
from app.sandbox.loading import open_library

CHANNEL = 3
"""A child's descriptor for talking to the worker. 1 and 2 are its output."""
MOST_TASKS = 1024
FILE_BYTES = 256 << 20
PRELOADED = "/proc/self/./fd/"
"""Before the descriptor in LD_PRELOAD. The loader knows a library by its path, so a dot keeps that one apart."""

_LOADED_LATER = "/proc/self/fd/./"
_OPEN_FILES = 256
_USUAL_KEPT_S = 1
_STOP_AGAIN_S = 0.1


def serve(control: socket.socket, *, trusted: bool) -> None:
    if not trusted:
        confine.adopt_orphans()
        confine.limit(resource.RLIMIT_CORE, 0)
        confine.limit(resource.RLIMIT_FSIZE, FILE_BYTES)
        confine.limit(resource.RLIMIT_NOFILE, _OPEN_FILES)
    children: dict[int, str | None] = {}
    usual = _Usual()
    try:
        while True:
            (command, argument), descriptors = messages.receive(control)
            if command == "fork":
                reply: object = (child := _fork(argument, descriptors, usual, trusted))
                children[child] = argument[-1]
            elif command == "load":
                reply = _load(*descriptors)
            elif command == "freeze":
                reply = _freeze(argument)
            else:
                child, keep_folder = argument
                folder = children.pop(child, None)
                reply = _end(child, None if keep_folder else folder)
            messages.send(control, reply)
    except (EOFError, ConnectionError):
        pass
    finally:
        for child, folder in children.items():
            _end(child, folder)


class _Usual:
    """What is the same for children that are forked at about the same time."""

    most_tasks = 0
    _ruleset = 0
    _stale_at = 0.0

    def refresh(self) -> None:
        """A rule holds a file, not its name, and ldconfig replaces its cache."""
        if time.monotonic() > self._stale_at:
            self._stale_at = time.monotonic() + _USUAL_KEPT_S
            self.most_tasks = _tasks_on_machine() + 2 * MOST_TASKS
            if self._ruleset:
                os.close(self._ruleset)
                self._ruleset = 0

    def ruleset(self, policy: confine.Policy | None) -> int:
        """For a child that may use no files of its own, and otherwise 0. Making one takes as long as a fork."""
        if policy is None or not policy.landlock_abi or policy.readable or policy.writable:
            return 0
        if not self._ruleset:
            with contextlib.suppress(OSError):  # the child will meet this too, and can report it
                self._ruleset = landlock.file_rules(policy)
        return self._ruleset


def imported(module: str) -> ModuleType:
    return sys.modules.get(module) or importlib.import_module(module)


def _fork(order: tuple[Any, ...], descriptors: list[int], usual: _Usual, trusted: bool) -> int:
    module, rights, arguments, folder = order
    policy = rights and confine.Policy(*rights)
    usual.refresh()
    ruleset = usual.ruleset(policy)
    # Imported before the fork, so that only the first child pays for it.
    main = imported(module).main
    server, child = os.getpid(), os.fork()
    if child == 0:
        try:
            _set_up([*descriptors, ruleset] if ruleset else descriptors, folder)
            if not trusted:
                _limit_resources(usual.most_tasks)
            if os.getppid() != server:  # it died before this process had asked to die with it
                os._exit(1)
            main(lambda: _confine(policy, ruleset and CHANNEL + 1) if policy else None, *arguments)
            os._exit(0)
        except BaseException as error:
            os.write(2, f"{type(error).__name__}: {error}\n".encode())
        os._exit(1)
    with contextlib.suppress(PermissionError):  # the child has done the same, and already runs another program
        os.setpgid(child, child)
    for descriptor in descriptors:
        os.close(descriptor)
    return child


def _confine(policy: confine.Policy, ruleset: int) -> None:
    confine.confine(
        policy, lambda: landlock.enforce(policy, ruleset) if policy.landlock_abi else namespaces.enter(policy)
    )


def _set_up(descriptors: list[int], folder: str | None) -> None:
    """The descriptors become 1, 2 and so on. None of them is lower than its new number, so none is lost on the way."""
    os.setpgid(0, 0)
    confine.die_with_parent()
    for target, descriptor in enumerate(descriptors, start=1):
        os.dup2(descriptor, target)
    os.closerange(len(descriptors) + 1, _OPEN_FILES)
    if folder:
        _work_in(folder)


def _limit_resources(most_tasks: int) -> None:
    """Beyond the limits that it has inherited."""
    confine.limit(resource.RLIMIT_NPROC, most_tasks)
    with contextlib.suppress(OSError):  # only a preference
        _write("/proc/self/oom_score_adj", b"1000")


def _work_in(folder: str) -> None:
    """Runtimes keep their caches where these variables point, so no two children share one."""
    os.chdir(folder)
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), folder))
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = folder


def _tasks_on_machine() -> int:
    """RLIMIT_NPROC counts all of a user's tasks, so it has to start from those that exist."""
    descriptor = os.open("/proc/loadavg", os.O_RDONLY)
    running_of_all = os.read(descriptor, 128).split()[3]
    os.close(descriptor)
    return int(running_of_all.partition(b"/")[2])


def _write(path: str, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    os.write(descriptor, content)
    os.close(descriptor)


def _load(library: int) -> str:
    """For all later children. Returns what went wrong, if anything did."""
    try:
        open_library(f"{_LOADED_LATER}{library}", os.RTLD_NOW | os.RTLD_GLOBAL)
    except OSError as error:
        return str(error)
    finally:
        os.close(library)
    return ""


def _freeze(child: int) -> int:
    """Stop every thread of a child. Returns whether it stopped, as opposed to having ended."""
    os.killpg(child, signal.SIGSTOP)
    # A SIGCONT from outside, as when the whole service is resumed, cancels that.
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(child, signal.SIGSTOP))
    signal.setitimer(signal.ITIMER_REAL, _STOP_AGAIN_S, _STOP_AGAIN_S)
    os.waitid(os.P_PID, child, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    # Asked apart, since gVisor gives a stop the code of an end.
    return os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT | os.WNOHANG) is None


def _end(child: int, folder: str | None) -> int:
    """Kill a child with all that it started. Returns its exit code, or minus its signal."""
    os.killpg(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child, 0)
    if folder:
        scratch.remove(folder)
    return os.waitstatus_to_exitcode(status)


def _lowered(descriptor: int) -> int:
    """Into the range that every child closes."""
    lowered = os.dup(descriptor)
    os.close(descriptor)
    return lowered


if __name__ == "__main__":
    if sys.argv[2] == "namespaces":
        namespaces.protect_interpreter()
    if os.environ.get("LD_PRELOAD", "").startswith(PRELOADED):
        os.close(int(os.environ.pop("LD_PRELOAD").removeprefix(PRELOADED)))
    with seldom_collecting():
        for preloaded in sys.argv[3:]:
            importlib.import_module(preloaded)
    gc.freeze()  # or a collection in a child would copy every page
    serve(socket.socket(fileno=_lowered(int(sys.argv[1]))), trusted=sys.argv[2] == "trusted")
    os._exit(0)
