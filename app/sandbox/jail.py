"""The worker's one way to start untrusted code."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.sandbox import run_command, syscalls
from app.sandbox.children import Child, ForkServer, SandboxError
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


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    """None if it ran out of time."""
    output: str


class Jail:
    def __init__(self, *, confined: bool, memory: int, timeout_s: float, private: Path) -> None:
        """`memory` and `timeout_s` limit a command. `private` is a folder that no child may be able to read."""
        self.confined = confined
        self.memory = memory
        self.timeout_s = timeout_s
        self._private = private.resolve()
        self._servers: dict[object, ForkServer] = {}
        self._lock = threading.Lock()

    def start(self, module: str, needs: Needs, *arguments: Any) -> Child:
        """Fork a child that runs `module.main(confine, *arguments)`. It must call `confine` before untrusted code."""
        return Child(self._server(needs.environment), module, self._policy(needs), *arguments)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="kverify-") as folder:
            yield Path(folder)

    def run(self, command: Sequence[str], folder: Path, readable: Sequence[str] = ()) -> Finished:
        """Run a program, which may write in `folder` alone."""
        environment: Mapping[str, str] = _ENVIRONMENT | {"TMPDIR": str(folder)}
        needs = Needs(tuple(readable), (str(folder),), spawning=True)
        child = self.start(run_command.__name__, needs, list(command), str(folder), environment, self.memory)
        try:
            started = child.receive(self.timeout_s) == run_command.STARTING and child.receive(self.timeout_s) is None
        except TimeoutError:
            child.end()
            return Finished(None, child.stdout.text + child.stderr.text)
        finally:
            exit_code = child.end()
        if not started:
            raise SandboxError(f"could not start {command[0]}: {child.stderr.text.strip()}")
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
        return Policy(syscalls.program(spawning=needs.spawning), needs.readable, needs.writable)

    def _server(self, environment: tuple[tuple[str, str], ...]) -> ForkServer:
        with self._lock:
            server = self._servers.get(environment)
            if server is None or not server.alive:
                server = self._servers[environment] = ForkServer(_ENVIRONMENT | dict(environment))
            return server

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
