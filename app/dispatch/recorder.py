"""Storing changes in batches, on a thread of its own, so that no worker waits for the disk."""

import itertools
import logging
import threading
from collections.abc import Callable, Sequence

from app.schemas.history import SuiteBrief
from app.store.jobs import Change, JobStore, StoredJob
from kverify.results import Status

logger = logging.getLogger(__name__)

_LINGER_S = 0.1
_RETRY_S = 1.0
_LARGEST_BATCH = 500
_MOST_WAITING_BYTES = 64 << 20


class _New:
    """Jobs that are not in the store yet, so that their changes have to wait."""

    def __init__(self, count: int) -> None:
        self.changes: dict[str, Change] = {}
        self.decided = threading.Event()
        self._undecided = count

    def hold(self, change: Change) -> None:
        self.changes[change.result.id] = _after(self.changes.get(change.result.id), change)
        self._undecided -= change.is_verdict
        if not self._undecided:
            self.decided.set()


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
        self._new: dict[str, _New] = {}
        self._waiting_bytes = 0
        self._urgent = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def record(self, change: Change, *, urgent: bool) -> None:
        """It replaces the job's earlier change, if that is still waiting. Unless urgent, it waits for company."""
        job_id = change.result.id
        with self._changed:
            if new := self._new.get(job_id):
                new.hold(change)
                return
            if urgent or not self._pending:
                self._changed.notify_all()
            self._pending[job_id] = _after(self._pending.get(job_id), change)
            self._waiting_bytes += len(change.reproducer or b"")
            self._urgent |= urgent

    def add(self, jobs: Sequence[StoredJob], suite: SuiteBrief | None, start: Callable[[], float]) -> None:
        """Stores jobs that start meanwhile. `start` says how long their verdicts may be awaited, to share the write."""
        new = _New(len(jobs))
        with self._changed:
            self._new |= dict.fromkeys((job.result.id for job in jobs), new)
        stored: list[Change] = []
        try:
            verdicts = [new.changes[job.result.id] for job in jobs] if new.decided.wait(start()) else []
            self._store.add(jobs, suite, verdicts=verdicts)
            stored = verdicts
        finally:
            with self._changed:
                for job in jobs:
                    del self._new[job.result.id]
                for change in () if stored else new.changes.values():
                    self.record(change, urgent=change.result.status is not Status.RUNNING)
        self._on_stored(stored)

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
            if self._keep_trying(batch):
                with self._changed:
                    self._waiting_bytes -= sum(len(each.reproducer or b"") for each in batch)
                self._on_stored(batch)

    def _take(self) -> list[Change]:
        with self._changed:
            self._changed.wait_for(lambda: self._pending or self._closing.is_set())
            self._changed.wait_for(lambda: self._urgent or self._closing.is_set(), _LINGER_S)
            batch = [self._pending.pop(job) for job in list(itertools.islice(self._pending, _LARGEST_BATCH))]
            self._urgent = bool(self._pending)
            return batch

    def _keep_trying(self, batch: Sequence[Change]) -> bool:
        """Verdicts are kept until the store takes them, as it may not while the disk is full."""
        while True:
            try:
                self._store.change(batch)
                return True
            except Exception:
                logger.exception("%d changes could not be stored", len(batch))
            if self._closing.wait(_RETRY_S):
                return False
