"""Building through a cache on disk, keyed by content and limited in size."""

import contextlib
import hashlib
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from app.backends.base import Built, Compiler, Recipe
from app.backends.devices import processor
from app.sandbox import scratch
from app.sandbox.jail import Jail

_DIGEST_BYTES = 32
_FORMAT = 3
_MOST_PARTS_AT_ONCE = 8  # each compiler may take as much memory as a kernel
_PARTS_LOG_CHARACTERS = 16 << 10


class BuildCache:
    def __init__(self, folder: Path, limit: int, jail: Jail, threads: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._limit = limit
        self._jail = jail
        self._parts_at_once = min(threads, _MOST_PARTS_AT_ONCE)
        self._room = 0

    def cached(self, recipe: Recipe) -> Built | None:
        path = self._path(recipe)
        try:
            content = path.read_bytes()
            os.utime(path)
        except FileNotFoundError:
            return None
        digest, entry = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        # An entry that a power cut left incomplete would be blamed on the kernel.
        if hashlib.sha256(entry).digest() != digest:
            return None
        log, generated, artifact = entry.split(b"\0", 2)
        return Built(artifact, log.decode(), generated=generated.decode() or None)

    def build(self, backend: Compiler, recipe: Recipe) -> Built:
        whole, log, objects = recipe, "", {}
        pool = ThreadPoolExecutor(self._parts_at_once, "part")
        try:
            outcomes = pool.map(lambda part: self.cached(part) or self.build(backend, part), recipe.parts.values())
            for (name, part), built in zip(recipe.parts.items(), outcomes, strict=True):
                if built.artifact is not None:
                    objects[name] = built.artifact
                elif part.is_optional and built.line:
                    whole = replace(whole, left_out=whole.left_out or built)
                else:
                    return built
                log = (log + built.log)[:_PARTS_LOG_CHARACTERS]
        finally:
            pool.shutdown(cancel_futures=True)
        built = backend.build(replace(whole, binaries={**whole.binaries, **objects}), self._jail)
        built = replace(built, log=log + built.log)
        # Not every compiler notices that a full disk has cut its output short.
        if built.artifact is not None and not scratch.lack_of_room():
            with contextlib.suppress(OSError):  # a full disk costs only the caching
                self._keep(recipe, b"\0".join([built.log.encode(), (built.generated or "").encode(), built.artifact]))
        return built

    def _path(self, recipe: Recipe) -> Path:
        # -march=native means something else once the folder moves to another machine.
        features = processor().get("flags") or processor().get("Features")
        others = [*recipe.binaries, *((each.flags, each.is_optional) for each in recipe.parts.values())]
        key = json.dumps([_FORMAT, recipe.compiler, recipe.flags, recipe.files, features, *others])
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _keep(self, recipe: Recipe, entry: bytes) -> None:
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(hashlib.sha256(entry).digest() + entry)
        Path(file.name).replace(self._path(recipe))
        self._room -= len(entry)
        if self._room < 0:
            self._evict()

    def _evict(self) -> None:
        """Keep the most recently used entries, leaving room for every worker to add some before it looks again."""
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self._limit * 0.9:
                path.unlink(missing_ok=True)
        self._room = self._limit // 100
