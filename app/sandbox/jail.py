"""The worker's one way to start untrusted code."""

import contextlib
import copy
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from app.sandbox import landlock, run_command, run_function, scratch, syscalls
from app.sandbox.children import Child, ForkServer, SandboxError
from app.sandbox.confine import SYSTEM_PATHS, Policy
from app.sandbox.limits import Limits, OverLimitError

Confinement = Literal["landlock", "namespaces"]

_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "MALLOC_ARENA_MAX": "4"}
_START_TIMEOUT_S = 60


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
    host_code: bool = False
    """The submitter's code runs beside the GPU's driver."""
    wrapper: tuple[str, ...] = ()
    """A tool that has to start the process itself."""


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    """None if it ran out of time, or went past a limit."""
    output: str
    obstacle: str | None = None
    """The limit that it went past."""


class Jail:
    def __init__(
        self,
        kinds: Sequence[Confinement],
        *,
        memory: int,
        scratch_bytes: int,
        timeout_s: float,
        private: Path,
        preload: tuple[str, ...] = (),
        newest_landlock_abi: int | None = None,
    ) -> None:
        """It confines by the first of `kinds` that works here, and raises `SandboxError` if none does. With no kinds,
        children only get their limits.

        `memory` and `timeout_s` limit a command. `private` is a folder that no child may be able to read. `preload` is
        for the children that name no modules of their own.
        """
        self.confinement: Confinement | None = None
        self.landlock_abi = 0
        self.memory = memory
        self.timeout_s = timeout_s
        self.rename_library: int | None = None
        """The descriptor of rename.c, built. Its owner sets it where `needs_rename_library`."""
        self._scratch_bytes = scratch_bytes
        self._private = private.resolve()
        self._preload = preload
        self._servers: dict[object, ForkServer] = {}
        self._lock = threading.Lock()
        try:
            self._choose(kinds, newest_landlock_abi)
            self._check_hidden(SYSTEM_PATHS)
        except SandboxError:
            self.close()
            raise

    def _choose(self, kinds: Sequence[Confinement], newest_landlock_abi: int | None) -> None:
        problems = []
        for kind in kinds:
            try:
                self.confinement, self.landlock_abi = kind, 0
                if kind == "landlock":
                    self.landlock_abi = landlock.abi(newest_landlock_abi)
                with self.scratch() as folder:
                    if (finished := self.run(["/bin/sh", "-c", ":"], folder)).exit_code != 0:
                        raise SandboxError(f"a shell did not run: {finished.obstacle or finished.output.strip()}")
                return
            except (RuntimeError, OSError) as error:
                problems.append(f"with {kind}, {error}")
                self.close()
        if problems and (full := scratch.lack_of_room()):
            raise SandboxError(full)
        if problems:
            raise SandboxError(
                f"kernels can't be confined on this machine ({'; '.join(problems)}). That takes libseccomp, and either "
                "Landlock or user namespaces. To run trusted kernels without confinement, pass --sandbox off"
            )

    def with_room(self, factor: int) -> "Jail":
        """The same jail, for a command that may take so many times as much time and memory."""
        roomy = copy.copy(self)
        roomy.timeout_s, roomy.memory = self.timeout_s * factor, self.memory * factor
        return roomy

    @property
    def needs_rename_library(self) -> bool:
        return 0 < self.landlock_abi < landlock.FIRST_ABI_THAT_MOVES_FILES

    def start(self, module: str, needs: Needs, *arguments: Any, library: int | None = None) -> Child:
        """Fork a child that runs `module.main(confine, *arguments)`. It must call `confine` before untrusted code.

        `library` is a trusted one that the child finds loaded.
        """
        self._check_hidden(needs.readable)
        server = self._server(needs)
        if library:
            server.keep_loaded(library)
        return self._start(server, module, needs, scratch.make() if needs.scratch else None, *arguments)

    def _start(self, server: ForkServer, module: str, needs: Needs, folder: str | None, *arguments: Any) -> Child:
        needs = replace(needs, writable=(*needs.writable, folder)) if folder else needs
        spawning = needs.spawning or bool(needs.wrapper) or not self.confinement
        limits = Limits(folder, self._scratch_bytes, spawning, self.memory if needs.spawning else None)
        return Child(server, module, self._policy(needs), limits, *arguments)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = scratch.make()
        try:
            yield Path(folder)
        finally:
            scratch.remove(folder)

    def run(self, command: Sequence[str], folder: Path, readable: Sequence[str] = ()) -> Finished:
        """Run a program, which may write in `folder` alone."""
        environment: Mapping[str, str] = _ENVIRONMENT | {"TMPDIR": str(folder)}
        needs = Needs((*readable, command[0]))
        return self._finish(run_command.__name__, needs, folder, command[0], list(command), environment, self.memory)

    def call(self, module: str, folder: Path, needs: Needs) -> Finished:
        """Run `module.build()` in `folder`, where alone it may write. It may start programs."""
        return self._finish(run_function.__name__, needs, folder, module, module, self.memory, needs.gpu)

    def _finish(self, runner: str, needs: Needs, folder: Path, name: str, *arguments: Any) -> Finished:
        self._check_hidden(needs.readable)
        child = self._start(self._server(needs), runner, replace(needs, spawning=True), str(folder), *arguments)
        try:
            started = child.receive(_START_TIMEOUT_S) == run_command.STARTING and child.receive(self.timeout_s) is None
            child.limits.check(child.pid)
        except (TimeoutError, OverLimitError) as error:
            child.end(keep_folder=True)
            obstacle = f"the build {error}" if isinstance(error, OverLimitError) else None
            return Finished(None, child.stdout.text + child.stderr.text, obstacle)
        finally:
            exit_code = child.end(keep_folder=True)
        child.raise_if_killed("the compiler")
        if not started:
            raise SandboxError(f"could not start {name}: {child.stderr.text.strip()}")
        return Finished(exit_code, child.stdout.text + child.stderr.text)

    def _check_hidden(self, readable: Sequence[str]) -> None:
        for path in readable if self.confinement else ():
            if self._private.is_relative_to(Path(path).resolve()):
                raise SandboxError(f"the data directory must not lie in {path}, which kernels can read")

    def _policy(self, needs: Needs) -> Policy | None:
        if not self.confinement:
            return None
        wrapped = bool(needs.wrapper)
        spawning = needs.spawning or wrapped
        allowed = syscalls.program(
            spawning=spawning, gpu=needs.gpu, gpu_tool=needs.gpu and wrapped, host_code=needs.host_code
        )
        # A rule for /proc/self would name the tool. The process that it starts narrows this to its own entry.
        writable = tuple("/proc" if wrapped and path.startswith("/proc/self") else path for path in needs.writable)
        return Policy(allowed, needs.readable, writable, spawning, self.landlock_abi)

    def _server(self, needs: Needs) -> ForkServer:
        key = (self.confinement, needs.environment, needs.preload)
        with self._lock:
            server = self._servers.get(key)
            if server is None or not server.alive:
                server = self._servers[key] = ForkServer(
                    _ENVIRONMENT | dict(needs.environment),
                    needs.preload or self._preload,
                    namespaces=self.confinement == "namespaces",
                    library=self.rename_library if needs.preload else None,
                )
            return server

    def close(self) -> None:
        for server in self._servers.values():
            server.close()
        self._servers.clear()
        if self.rename_library:
            os.close(self.rename_library)
