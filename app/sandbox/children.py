"""The worker's side of a fork server and of its children."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from app.sandbox import messages, scratch
from app.sandbox.confine import Policy
from app.sandbox.fork_server import PRELOADED
from app.sandbox.limits import Limits
from app.sandbox.process_handle import ProcessHandle

CAPTURED_BYTES = 16 << 10
_WATCH_EVERY_S = 0.02
_LONGEST_STEP_S = 0.1
_LAST_MOMENTS_S = 0.001
_ENDING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)

NUMPY_ENVIRONMENT = {
    # Blocks are already spread over threads, and one that starts before a fork could not be confined.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Otherwise the C library hands each block's temporaries back to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    # Or each thread would keep its own.
    "MALLOC_ARENA_MAX": "1",
}


class SandboxError(RuntimeError):
    """The service's own machinery failed. Never the kernel's fault."""


class KilledError(SandboxError):
    """Something outside the service ended a process, so the same work may well succeed another time."""

    def __init__(self, what: str, how: str = "SIGKILL") -> None:
        super().__init__(f"{what} was killed from outside ({how}), as when the machine runs out of memory")


def python_command(module: str) -> list[str]:
    """Runs one of our modules. -P keeps a user's own `app` or `ops` folder off the import path."""
    return [sys.executable, "-P", "-m", module]


def import_path() -> str:
    return os.pathsep.join([str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)])


class Capture:
    """The start and the end of a stream. The end is where a crash is reported."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._dropped = 0

    def add(self, data: bytes) -> None:
        half = CAPTURED_BYTES // 2
        room = half - len(self._head)
        self._head += data[:room]
        tail = self._tail + data[room:]
        self._dropped += max(len(tail) - half, 0)
        self._tail = tail[-half:]

    @property
    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace").replace("\0", "\ufffd")


class ForkServer:
    def __init__(
        self,
        environment: Mapping[str, str],
        preload: Sequence[str] = (),
        *,
        trusted: bool = False,
        namespaces: bool = False,
        library: int | None = None,
    ) -> None:
        """The children of a `trusted` one have no limits. The functions in `library` replace the C library's."""
        environment = {**environment, "LD_PRELOAD": f"{PRELOADED}{library}"} if library else environment
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        self._loaded: set[int] = set()
        kind = "trusted" if trusted else "namespaces" if namespaces else "limited"
        with theirs:
            self._process = subprocess.Popen(
                [*python_command("app.sandbox.fork_server"), str(theirs.fileno()), kind, *preload],
                pass_fds=[theirs.fileno(), *filter(None, [library])],
                env={"PYTHONPATH": import_path(), **environment},
                cwd=None if trusted else "/",
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )

    def ask(self, command: str, argument: object, descriptors: Sequence[int] = ()) -> Any:
        with self._lock:
            try:
                messages.send(self._control, (command, argument), descriptors)
                return messages.receive(self._control)[0]
            except (OSError, EOFError) as error:
                raise SandboxError(f"the fork server is gone: {error}") from error

    def keep_loaded(self, library: int) -> None:
        """So that each child finds it mapped and linked already."""
        if library not in self._loaded:
            if problem := self.ask("load", None, [library]):
                raise SandboxError(f"this worker can't load a library: {problem}")
            self._loaded.add(library)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._control.close()
        self._process.wait()


class Child:
    """A confined process. What it sends is untrusted, so it is only ever handed on as bytes."""

    def __init__(self, server: ForkServer, module: str, policy: Policy | None, limits: Limits, *arguments: Any) -> None:
        self.limits = limits
        self.waited_s = 0.0
        """For its messages, in all. The time for which the worker was paused or got no processor is left out."""
        self._next_watch = 0.0
        self._killed = False
        self._server = server
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self.stdout, self.stderr = Capture(), Capture()
        self._streams = {out: self.stdout, err: self.stderr}
        self._exit_code: int | None = None
        try:
            order = (module, policy and tuple(policy), arguments, limits.folder)
            self.pid: int = server.ask("fork", order, [out_end, err_end, theirs.fileno()])
        except SandboxError:
            self._release()
            self._remove_folder()
            raise
        finally:
            theirs.close()
            os.close(out_end)
            os.close(err_end)
        self._process = ProcessHandle(self.pid)
        self._hung_up = False
        self._events = select.poll()
        for descriptor in filter(None, (out, err, self._channel.fileno(), self._process.descriptor)):
            self._events.register(descriptor, select.POLLIN)
        # A child that never reads its channel must not be able to block the worker.
        self._channel.setblocking(False)

    def send(self, message: Any, descriptors: Sequence[int] = ()) -> None:
        try:
            messages.send(self._channel, message, descriptors)
        except BlockingIOError:
            self.kill()
        except ConnectionError:
            pass  # the next `receive` reports the end

    def receive(self, timeout_s: float) -> bytes | None:
        """The next message, or None once the child has ended. Raises `TimeoutError` and `OverLimitError`."""
        deadline, before = self.waited_s + timeout_s, time.monotonic()
        watch_at = self.waited_s + _WATCH_EVERY_S
        while True:
            # With no descriptor to tell of its end, that has to be asked for.
            polling = self._process.descriptor is None
            ended = polling and not self.alive
            wait_s = 0 if ended else _LAST_MOMENTS_S if polling and self._hung_up else _WATCH_EVERY_S
            ready = dict(self._events.poll(max(min(wait_s, deadline - self.waited_s), 0) * 1000))
            now = time.monotonic()
            self.waited_s, before = self.waited_s + min(now - before, _LONGEST_STEP_S), now
            for descriptor in ready.keys() & self._streams.keys():
                if not self._read(descriptor):
                    self._events.unregister(descriptor)
            if self._channel.fileno() in ready:
                if message := self._take_message():
                    return message
            elif ended or self._process.descriptor in ready:
                return None
            if self.waited_s >= watch_at:
                self.watch()
            if self.waited_s >= deadline:
                raise TimeoutError

    def watch(self) -> None:
        """Raises `OverLimitError`. It looks only now and then, less often the longer that takes, and never at a
        child that has hardly run."""
        if self.waited_s >= _WATCH_EVERY_S and (started := time.monotonic()) >= self._next_watch:
            self.limits.check(self.pid)
            self._next_watch = started + max(_WATCH_EVERY_S / 2, 4 * (time.monotonic() - started))

    def _take_message(self) -> bytes:
        try:
            message = self._channel.recv(messages.MESSAGE_BYTES)
        except ConnectionResetError:  # it ended with a message of ours unread; its own may still be queued
            return b""
        if not message:
            self._events.unregister(self._channel)
            self._hung_up = True
        return message

    def _read(self, descriptor: int) -> bool:
        data = os.read(descriptor, 1 << 16)
        self._streams[descriptor].add(data)
        return bool(data)

    def freeze(self) -> bool:
        """Stop all its threads, so that shared memory can't change. False if it has ended instead."""
        return bool(self._server.ask("freeze", self.pid))

    def pause(self) -> None:
        """As `freeze`, but without waiting to see it stop."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    @property
    def alive(self) -> bool:
        return self._process.alive

    def kill(self) -> None:
        self._killed = True
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):  # it has gone with its fork server
            os.killpg(self.pid, number)

    def end(self, *, keep_folder: bool = False) -> int:
        """Kill it and all that it started. Returns its exit code, or minus its signal."""
        if self._exit_code is None:
            self._killed |= self.alive
            self._exit_code = -signal.SIGKILL
            try:
                self._exit_code = self._server.ask("end", (self.pid, keep_folder))
            except SandboxError:  # its fork server was killed, and left this undone
                self._signal(signal.SIGKILL)
                if not keep_folder:
                    self._remove_folder()
            for descriptor in self._streams:
                os.set_blocking(descriptor, False)  # unconfined, a process may have left the group
                with contextlib.suppress(BlockingIOError):
                    while self._read(descriptor):
                        pass
            self._release()
            self._process.close()
        return self._exit_code

    def raise_if_killed(self, what: str) -> None:
        """After `end`."""
        if not self._killed and self._exit_code and -self._exit_code in _ENDING_SIGNALS:
            raise KilledError(what, signal.Signals(-self._exit_code).name)

    def _release(self) -> None:
        self._channel.close()
        for descriptor in self._streams:
            os.close(descriptor)

    def _remove_folder(self) -> None:
        if self.limits.folder:
            scratch.remove(self.limits.folder)
