"""Starting and ending the processes of references while no verdict waits for that. Each serves one job."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import Executor, Future

from app.references.process import ReferenceProcess
from app.sandbox.children import SandboxError
from app.sandbox.jail import Jail
from app.schemas.reference import Reference
from app.settings import Settings


class Spares:
    """A worker keeps one for each language that it has met, since forking PyTorch takes 10 ms."""

    def __init__(self, jail: Jail, settings: Settings, background: Executor) -> None:
        self._jail = jail
        self._settings = settings
        self._background = background
        self._started: dict[str, Future[ReferenceProcess]] = {}

    def take(self, reference: Reference) -> ReferenceProcess:
        """One that has run no reference yet. Raises `SandboxError`."""
        process = self._spare(reference.language) or ReferenceProcess(reference.language, self._jail, self._settings)
        process.take_on(reference)
        return process

    def replace(self, used: Iterable[ReferenceProcess]) -> None:
        """At the end of their job."""
        for each in used:
            if each.language not in self._started:
                starting = self._background.submit(ReferenceProcess, each.language, self._jail, self._settings)
                self._started[each.language] = starting
            self._background.submit(each.close)

    def close(self) -> None:
        for language in list(self._started):
            if process := self._spare(language):
                process.close()

    def _spare(self, language: str) -> ReferenceProcess | None:
        with contextlib.suppress(KeyError, OSError, SandboxError):  # a new one will meet the same fault, and say so
            process = self._started.pop(language).result()
            if process.alive:  # a spare is the first to be killed when memory runs out
                return process
            process.close()
        return None
