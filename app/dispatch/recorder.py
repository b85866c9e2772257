"""Storing changes in batches, on a thread of its own, so that no worker waits for the disk."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence

from app import logs
from app.store.jobs import Change, JobStore
from kverify.results import Status

logger = logging.getLogger(__name__)

_LINGER_S = 0.1
_ANSWERING_S = 0.002
_RETRY_S = 1.0
_LARGEST_BATCH = 500
_MOST_WAITING_BYTES = 64 << 20


def _after(earlier: Change | None, change: Change) -> Change:
    change.attempt += earlier.attempt if earlier else 0
    return change


class Recorder:
    def __init__(self, store: JobStore, on_stored: Callable[[Sequence[Change]], None]) -> None:
        self._store = store
        self._on_stored = on_stored
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._pending: dict[str, Change] = {}
        self._held: dict[str, Change | None] = {}
        self._waiting_bytes = 0
        self._urgent = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def record(self, change: Change, *, urgent: bool) -> None:
        """It replaces the job's earlier change, if that is still waiting. Unless urgent, it waits for company."""
        job_id = change.result.id
        with self._changed:
            if job_id in self._held:
                self._held[job_id] = _after(self._held[job_id], change)
                return
            if urgent or not self._pending:
                self._changed.notify_all()
            self._pending[job_id] = _after(self._pending.get(job_id), change)
            self._waiting_bytes += len(change.reproducer or b"")
            self._urgent |= urgent

    @contextlib.contextmanager
    def holding(self, job_ids: Sequence[str]) -> Iterator[None]:
        """Keeps back the changes to jobs that are still being stored, so that they can run meanwhile."""
        with self._changed:
            self._held |= dict.fromkeys(job_ids)
        try:
            yield
        finally:
            with self._changed:
                for change in filter(None, [self._held.pop(job) for job in job_ids]):
                    self.record(change, urgent=change.result.status is not Status.RUNNING)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def has_room(self) -> bool:
        """False while the store is so far behind that more verdicts should not pile up in memory."""
        return self._waiting_bytes < _MOST_WAITING_BYTES

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        self._thread.join()

    def _serve(self) -> None:
        while batch := self._take():
            if (made := self._keep_trying(batch)) is not None:
                with self._changed:
                    self._waiting_bytes -= sum(len(each.reproducer or b"") for each in batch)
                self._on_stored(batch)
                self._log(made)

    def _log(self, stored: Sequence[Change]) -> None:
        """The callers' answers go first, and they need the interpreter's lock."""
        with self._changed:
            self._changed.wait_for(lambda: self._urgent or self._closing.is_set(), _ANSWERING_S)
        for change in stored:
            if change.is_verdict:
                logs.finished(change.result, change.details)

    def _take(self) -> list[Change]:
        with self._changed:
            self._changed.wait_for(lambda: self._pending or self._closing.is_set())
            self._changed.wait_for(lambda: self._urgent or self._closing.is_set(), _LINGER_S)
            batch = [self._pending.pop(job) for job in list(itertools.islice(self._pending, _LARGEST_BATCH))]
            self._urgent = bool(self._pending)
            return batch

    def _keep_trying(self, batch: Sequence[Change]) -> list[Change] | None:
        """The changes made, or None on closing. Verdicts wait until the store takes them, as when the disk is full."""
        while True:
            try:
                return self._store.change(batch)
            except Exception:
                logger.exception("%d changes could not be stored", len(batch))
            if self._closing.wait(_RETRY_S):
                return None
