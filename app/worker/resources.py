"""What a worker keeps from job to job."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from app import sandbox
from app.backends.base import Backend, Program, Recipe
from app.backends.c.backend import CBackend
from app.backends.devices import Device
from app.backends.registry import installed
from app.caches.reference_cache import ReferenceCache
from app.references.spares import Spares
from app.sandbox import kernel_host, wrapped_host
from app.sandbox.arena import STRIPE, Arena, sealed_copy
from app.sandbox.children import Child, SandboxError
from app.sandbox.confine import libc
from app.sandbox.jail import Confinement, Jail, Needs
from app.settings import Settings
from app.worker.build.cache import BuildCache
from app.worker.build.kernel_build import Build
from app.worker.locks import Locks
from app.worker.stopwatch import Stopwatch
from ops.threads import Threads

MEMORY_KEPT_S = 10

_PRIVATE_BYTES = 256 << 10
_CONTEXT_TIMEOUT_S = 60
_CONFINEMENTS: dict[str, list[Confinement]] = {
    "auto": ["landlock", "namespaces"],
    "landlock": ["landlock"],
    "namespaces": ["namespaces"],
}


class Resources:
    def __init__(self, settings: Settings) -> None:
        """Raises `SandboxError` where this machine can't run kernels as the settings ask."""
        self.settings = settings
        self.jail = Jail(
            _CONFINEMENTS[settings.confinement] if settings.sandbox == "on" else [],
            newest_landlock_abi=settings.landlock_abi,
            scratch_bytes=int(settings.scratch_size),
            memory=int(settings.kernel_memory),
            timeout_s=settings.build_timeout_s,
            private=settings.data_dir,
            preload=(CBackend.loader,),
        )
        self.build_cache = BuildCache(settings.build_cache_dir, settings.build_cache_size, self.jail, settings.threads)
        self.reference_cache = ReferenceCache(settings.reference_cache_dir, settings.reference_cache_size)
        self.threads = Threads(settings.threads)
        self.background = ThreadPoolExecutor(settings.threads, "build")
        self.references = Spares(self.jail, settings, self.background)
        self.locks = Locks(settings.locks_dir)
        self.arena = Arena()
        self._arena_needed_at = 0.0
        self.private_bytes = np.zeros(_PRIVATE_BYTES, np.uint8)
        self._trap = self._build_library("trap.c")
        if self.jail.needs_rename_library:
            self.jail.rename_library = self._build_library("rename.c")
        self._spare: tuple[tuple[str, Needs], Child] | None = None
        self._last_host: tuple[str, Needs] | None = None
        self._retired: Child | None = None
        self._sealed: tuple[bytes, int] | None = None

    def _build_library(self, name: str) -> int:
        backend = installed(self.settings).get("c")
        if backend is None:
            raise SandboxError(f"no C compiler: {self.settings.cc} is not on PATH. Install gcc, or set KVERIFY_CC")
        source = Path(sandbox.__file__).with_name(name).read_text()
        recipe = Recipe(self.settings.cc, ("-O1", "-fPIC", "-shared"), {"kernel.c": source})
        built = self.build_cache.cached(recipe) or self.build_cache.build(backend, recipe)
        if built.artifact is None:
            raise SandboxError(f"the C compiler does not work: {built.obstacle or built.log or built.error}")
        return sealed_copy(built.artifact)

    def start_build(self, backend: Backend, program: Program, stopwatch: Stopwatch) -> Build:
        return Build(backend, program, self.build_cache, self.background, stopwatch)

    def kernel_host(self, backend: Backend, program: Program, sanitizer: str | None) -> Child:
        """A confined process that has run no kernel yet."""
        self._bury()  # or it might still reach the next one's tensors
        host = (backend.loader_on(program.device), backend.needs(program, sanitizer))
        if not sanitizer:
            self._last_host = host
            if self._spare and self._has_spare(host):
                spare, self._spare = self._spare[1], None
                return spare
        return self._fork(*host, sanitized=bool(sanitizer))

    def open_ahead(self, backend: Backend, program: Program, device: Device) -> None:
        """A CUDA context takes far longer than a small job, so the next process makes it before the GPU is locked."""
        child = self.kernel_host(backend, program, None)
        self._drop_spare()
        child.send(device.address)
        with contextlib.suppress(TimeoutError):
            if self._last_host and child.receive(_CONTEXT_TIMEOUT_S):
                self._spare = (self._last_host, child)
                return
        child.end()  # the job will meet this too, and say so

    def _has_spare(self, host: tuple[str, Needs]) -> bool:
        # A spare is the first to be killed when memory runs out.
        return self._spare is not None and self._spare[0] == host and self._spare[1].alive

    def _fork(self, loader: str, needs: Needs, *, sanitized: bool = False) -> Child:
        if not needs.wrapper:
            return self.jail.start(kernel_host.__name__, needs, loader, sanitized, library=self._trap)
        files = (needs.readable, needs.writable, self.jail.landlock_abi) if self.jail.landlock_abi else None
        child = self.jail.start(wrapped_host.__name__, needs, needs.wrapper, loader, files)
        child.send(None, [self._trap])
        return child

    def sealed(self, library: bytes) -> int:
        """A descriptor of it, until the next call. A suite's cases mostly load the same one."""
        if self._sealed is None or self._sealed[0] != library:
            self._drop_sealed()
            self._sealed = library, sealed_copy(library)
        return self._sealed[1]

    def _drop_sealed(self) -> None:
        if self._sealed:
            os.close(self._sealed[1])
            self._sealed = None

    def retire(self, child: Child) -> None:
        """End a process without waiting for that."""
        self._bury()
        child.kill()
        self._retired = child

    def _bury(self) -> None:
        if self._retired:
            retired, self._retired = self._retired, None
            retired.end()

    def grow_arena(self, size: int) -> None:
        self.arena.close()
        self.arena = Arena(size)
        self.threads.map(self.arena.use_huge_pages, range(0, size, STRIPE))

    def tidy(self) -> None:
        """Between jobs, when nobody waits for it: fork the next kernel's process while the last one ends, and clear the
        shared memory."""
        host = self._last_host
        if host and not self._has_spare(host):
            self._drop_spare()
            with contextlib.suppress(OSError, SandboxError):  # the job that needs it will meet this too, and say so
                self._spare = (host, self._fork(*host))
        self._bury()
        if not self.arena.is_oversized:
            self._arena_needed_at = time.monotonic()
        elif time.monotonic() > self._arena_needed_at + MEMORY_KEPT_S:
            self.rest()
        self.threads.over(self.arena.clear, self.arena.used)
        self.arena.used = 0

    def rest(self) -> None:
        """Give back the memory that was kept for more jobs like the last."""
        self.grow_arena(0)
        self._drop_sealed()
        self.build_cache.forget()
        libc.malloc_trim(0)

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare[1].end()
            self._spare = None

    def close(self) -> None:
        self._bury()
        self._drop_spare()
        self.references.close()
        self.background.shutdown()
        self.jail.close()
        self.locks.close()
        self.reference_cache.close()
        self.arena.close()
        self._drop_sealed()
        os.close(self._trap)
