"""The worker's side of a fork server and of its children."""

import marshal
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

from app.sandbox.confine import Policy
from app.sandbox.fork_server import MESSAGE_BYTES, MOST_TASKS
from app.sandbox.linux import pidfd_open

CAPTURED_BYTES = 16 << 10
_WATCH_EVERY_S = 0.02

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


class OverLimitError(Exception):
    """A child went past a limit that the operating system can't enforce by itself."""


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
    def __init__(self, environment: Mapping[str, str], preload: Sequence[str] = (), *, trusted: bool = False) -> None:
        """The children of a `trusted` one have no limits."""
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        kind = "trusted" if trusted else "limited"
        with theirs:
            self._process = subprocess.Popen(
                [*python_command("app.sandbox.fork_server"), str(theirs.fileno()), kind, *preload],
                pass_fds=[theirs.fileno()],
                env={"PYTHONPATH": import_path(), **environment},
                cwd=None if trusted else "/",
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )

    def ask(self, command: str, argument: object, descriptors: Sequence[int] = ()) -> int:
        with self._lock:
            try:
                socket.send_fds(self._control, [marshal.dumps((command, argument))], descriptors)  # type: ignore[arg-type]
                return int(marshal.loads(self._control.recv(MESSAGE_BYTES)))
            except (OSError, EOFError) as error:
                raise SandboxError(f"the fork server is gone: {error}") from error

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._control.close()
        self._process.wait()


class Child:
    """A confined process. What it sends is untrusted, so it is only ever handed on as bytes."""

    def __init__(
        self, server: ForkServer, module: str, policy: Policy | None, *arguments: Any, folder: str | None = None
    ) -> None:
        """`folder` is the child's to work in, and is removed when it ends."""
        self._server = server
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self.stdout, self.stderr = Capture(), Capture()
        self._streams = {out: self.stdout, err: self.stderr}
        self._exit_code: int | None = None
        try:
            self.pid = server.ask(
                "fork", (module, policy and tuple(policy), arguments, folder), [out_end, err_end, theirs.fileno()]
            )
        finally:
            theirs.close()
            os.close(out_end)
            os.close(err_end)
        self._ended = pidfd_open(self.pid)
        self._events = select.poll()
        for descriptor in (out, err, self._channel.fileno(), self._ended):
            self._events.register(descriptor, select.POLLIN)
        # A child that never reads its channel must not be able to block the worker.
        self._channel.setblocking(False)

    def send(self, message: Any, descriptors: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._channel, [marshal.dumps(message)], descriptors)
        except (ConnectionError, BlockingIOError):
            self.kill()  # the next `receive` reports the end

    def receive(self, timeout_s: float) -> bytes | None:
        """The next message, or None once the child has ended. Raises `TimeoutError` and `OverLimitError`."""
        now = time.monotonic()
        deadline, next_watch = now + timeout_s, now + _WATCH_EVERY_S
        while True:
            ready = dict(self._events.poll(max(min(deadline, next_watch) - now, 0) * 1000))
            for descriptor in ready.keys() & self._streams.keys():
                if not self._read(descriptor):
                    self._events.unregister(descriptor)
            if self._channel.fileno() in ready:
                if message := self._take_message():
                    return message
            elif self._ended in ready:
                return None
            now = time.monotonic()
            if now >= deadline:
                raise TimeoutError
            if now >= next_watch:
                self._watch()
                next_watch = now + _WATCH_EVERY_S

    def _take_message(self) -> bytes:
        try:
            message = self._channel.recv(MESSAGE_BYTES)
        except ConnectionResetError:  # it ended with a message of ours unread; its own may still be queued
            return b""
        if not message:
            self._events.unregister(self._channel)
        return message

    def _read(self, descriptor: int) -> bool:
        data = os.read(descriptor, 1 << 16)
        self._streams[descriptor].add(data)
        return bool(data)

    def _watch(self) -> None:
        # RLIMIT_NPROC does not hold for root. The folder has two links more than the process has threads.
        if Path(f"/proc/{self.pid}/task").stat().st_nlink - 2 > MOST_TASKS:
            raise OverLimitError(f"started more than {MOST_TASKS:,} threads")

    def freeze(self) -> bool:
        """Stop all its threads, so that shared memory can't change. False if it has ended instead."""
        return bool(self._server.ask("freeze", self.pid))

    def thaw(self) -> None:
        os.killpg(self.pid, signal.SIGCONT)

    @property
    def alive(self) -> bool:
        return self._ended not in dict(self._events.poll(0))

    def kill(self) -> None:
        os.killpg(self.pid, signal.SIGKILL)

    def end(self) -> int:
        """Kill it and all that it started. Returns its exit code, or minus its signal."""
        if self._exit_code is None:
            try:
                self._exit_code = self._server.ask("end", self.pid)
                for descriptor in self._streams:
                    while self._read(descriptor):
                        pass
            finally:
                self._exit_code = -signal.SIGKILL if self._exit_code is None else self._exit_code
                self._channel.close()
                for descriptor in (*self._streams, self._ended):
                    os.close(descriptor)
        return self._exit_code
