"""The worker's one way to start untrusted code."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from app.sandbox import run_command, run_function, syscalls
from app.sandbox.children import Child, ForkServer, OverLimitError, SandboxError
from app.sandbox.confine import SYSTEM_PATHS, Policy

_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "MALLOC_ARENA_MAX": "4"}


@dataclass(frozen=True)
class Needs:
    """What a confined process needs beyond the default."""

    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    spawning: bool = False
    environment: tuple[tuple[str, str], ...] = ()
    """Set before its fork server starts."""
    preload: tuple[str, ...] = ()
    """Modules that its fork server imports, once."""
    scratch: bool = False
    """A folder of its own to write in, which ends with it."""
    gpu: bool = False
    wrapper: tuple[str, ...] = ()
    """A tool that has to start the process itself."""


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    """None if it ran out of time."""
    output: str


class Jail:
    def __init__(
        self, *, confined: bool, memory: int, timeout_s: float, private: Path, preload: tuple[str, ...] = ()
    ) -> None:
        """`memory` and `timeout_s` limit a command. `private` is a folder that no child may be able to read.

        `preload` is for the children that name no modules of their own.
        """
        self.confined = confined
        self.memory = memory
        self.timeout_s = timeout_s
        self._private = private.resolve()
        self._preload = preload
        self._servers: dict[object, ForkServer] = {}
        self._lock = threading.Lock()

    def start(self, module: str, needs: Needs, *arguments: Any) -> Child:
        """Fork a child that runs `module.main(confine, *arguments)`. It must call `confine` before untrusted code."""
        server, policy = self._server(needs), self._policy(needs)
        folder = tempfile.mkdtemp(prefix="kverify-") if needs.scratch else None
        if policy and folder:
            policy = policy._replace(writable=(*policy.writable, folder))
        return Child(server, module, policy, *arguments, folder=folder)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="kverify-") as folder:
            yield Path(folder)

    def run(self, command: Sequence[str], folder: Path, readable: Sequence[str] = ()) -> Finished:
        """Run a program, which may write in `folder` alone."""
        environment: Mapping[str, str] = _ENVIRONMENT | {"TMPDIR": str(folder)}
        needs = Needs(tuple(readable), (str(folder),), spawning=True)
        child = self.start(run_command.__name__, needs, list(command), str(folder), environment, self.memory)
        return self._finish(child, command[0])

    def call(self, module: str, folder: Path, needs: Needs) -> Finished:
        """Run `module.build()` in `folder`, where alone it may write. It may start programs."""
        needs = replace(needs, writable=(*needs.writable, str(folder)), spawning=True, scratch=False)
        return self._finish(
            self.start(run_function.__name__, needs, module, str(folder), self.memory, needs.gpu), module
        )

    def _finish(self, child: Child, name: str) -> Finished:
        try:
            started = child.receive(self.timeout_s) == run_command.STARTING and child.receive(self.timeout_s) is None
        except (TimeoutError, OverLimitError):
            child.end()
            return Finished(None, child.stdout.text + child.stderr.text)
        finally:
            exit_code = child.end()
        if not started:
            raise SandboxError(f"could not start {name}: {child.stderr.text.strip()}")
        return Finished(exit_code, child.stdout.text + child.stderr.text)

    def check(self) -> None:
        """Raises `SandboxError` where this machine can't confine."""
        try:
            with self.scratch() as folder:
                self.run(["/bin/sh", "-c", ":"], folder)
        except (SandboxError, RuntimeError, OSError) as error:
            raise SandboxError(
                f"kernels can't be confined on this machine ({error}). That takes Linux 5.13 or later with Landlock "
                "enabled, and libseccomp. To run trusted kernels without confinement, pass --sandbox off"
            ) from error
        self._check_hidden(SYSTEM_PATHS)

    def _check_hidden(self, readable: Sequence[str]) -> None:
        for path in readable if self.confined else ():
            if self._private.is_relative_to(Path(path).resolve()):
                raise SandboxError(f"the data directory must not lie in {path}, which kernels can read")

    def _policy(self, needs: Needs) -> Policy | None:
        if not self.confined:
            return None
        self._check_hidden(needs.readable)
        wrapped = bool(needs.wrapper)
        allowed = syscalls.program(spawning=needs.spawning or wrapped, gpu=needs.gpu, gpu_tool=needs.gpu and wrapped)
        # A rule for /proc/self would name the tool. The process that it starts narrows this to its own entry.
        writable = tuple("/proc" if wrapped and path.startswith("/proc/self") else path for path in needs.writable)
        return Policy(allowed, needs.readable, writable)

    def _server(self, needs: Needs) -> ForkServer:
        key = (needs.environment, needs.preload)
        with self._lock:
            server = self._servers.get(key)
            if server is None or not server.alive:
                server = self._servers[key] = ForkServer(
                    _ENVIRONMENT | dict(needs.environment), needs.preload or self._preload
                )
            return server

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
