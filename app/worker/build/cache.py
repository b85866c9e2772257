"""Building through a cache on disk, keyed by content and limited in size."""

import contextlib
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from app.backends.base import Built, Compiler, Recipe
from app.backends.devices import processor
from app.caches.bounded_folder import BoundedFolder
from app.sandbox import scratch
from app.sandbox.jail import Jail

_DIGEST_BYTES = 32
_FORMAT = 3
_MOST_PARTS_AT_ONCE = 8  # each compiler may take as much memory as a kernel
_PARTS_LOG_CHARACTERS = 16 << 10


class BuildCache:
    def __init__(self, folder: Path, limit: int, jail: Jail, threads: int) -> None:
        self._folder = BoundedFolder(folder, limit)
        self._jail = jail
        self._parts_at_once = min(threads, _MOST_PARTS_AT_ONCE)
        self._latest: tuple[Recipe, Built] | None = None

    def cached(self, recipe: Recipe) -> Built | None:
        """The latest stays in memory until `forget`, since a suite's cases mostly ask for the same one."""
        if (latest := self._latest) and latest[0] == recipe:
            return latest[1]
        if built := self._read(recipe):
            self._latest = recipe, built
        return built

    def forget(self) -> None:
        self._latest = None

    def _read(self, recipe: Recipe) -> Built | None:
        try:
            with self._folder.open(_name(recipe)) as file:
                content = file.read()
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
            entry = b"\0".join([built.log.encode(), (built.generated or "").encode(), built.artifact])
            # A full disk costs only the caching.
            with contextlib.suppress(OSError), self._folder.create(_name(recipe)) as file:
                file.write(hashlib.sha256(entry).digest() + entry)
        return built


def _name(recipe: Recipe) -> str:
    # -march=native means something else once the folder moves to another machine.
    features = processor().get("flags") or processor().get("Features")
    others = [*recipe.binaries, *((each.flags, each.is_optional) for each in recipe.parts.values())]
    key = json.dumps([_FORMAT, recipe.compiler, recipe.flags, recipe.files, features, *others])
    return hashlib.sha256(key.encode()).hexdigest()
