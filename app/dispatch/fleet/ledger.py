"""A job's steps in a fleet. Each changes the queue and the store in one transaction, so the two can't disagree."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app import logs
from app.dispatch.attempt import Outcome, as_built, ends_suite
from app.dispatch.dispatcher import FAILED_FAST
from app.dispatch.fleet import queue, roster
from app.dispatch.fleet.queue import Entry, Work
from app.schemas.history import Record
from app.schemas.report import Report
from app.schemas.request import Request
from app.store import suites
from app.store.jobs import Change, JobStore, concluded, marked, unfinished_among
from app.store.tables import builds, documents
from kverify.results import BuildResult, Status

logger = logging.getLogger(__name__)

_MANY_JOBS = 1000
_REQUESTS = {
    "build": select(builds.c.request).where(builds.c.id == bindparam("id")),
    "verify": select(documents.c.request).where(documents.c.job_id == bindparam("id")),
}


def request_json(connection: Connection, work: Work) -> str | None:
    request: str | None = connection.scalar(_REQUESTS[work.kind], {"id": work.id})
    return request


def _uncounted(stored: Record) -> int:
    """A turn's first write counts its attempt. A quick job's verdict is its only one."""
    return int(stored.status is Status.QUEUED)


class Ledger:
    def __init__(self, store: JobStore) -> None:
        self.store = store
        self.engine = store.engine

    @contextlib.contextmanager
    def transaction(self, job_count: int) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if job_count >= _MANY_JOBS:  # a plan that was cached while a table was small would scan it for each job
                connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")
            yield connection

    def add_build(self, work: Work, request: Request) -> None:
        row = {"id": work.id, "created_s": int(time.time()), "request": request.model_dump_json(exclude_defaults=True)}
        with self.engine.begin() as connection:
            connection.execute(insert(builds), row)
            queue.add(connection, [work])

    def collect_builds(self, ids: Sequence[str]) -> dict[str, BuildResult]:
        """Those that have finished. Only their caller ever reads them, so they go."""
        done = delete(builds).where(builds.c.id.in_(ids), builds.c.result.is_not(None))
        with self.engine.begin() as connection:
            rows = connection.execute(done.returning(builds.c.id, builds.c.result)).all()
        return {row.id: BuildResult.model_validate_json(row.result) for row in rows}

    def mark_running(self, entry: Entry) -> None:
        with self.engine.begin() as connection:
            if queue.hold(connection, entry):
                self._mark(connection, entry.work, Status.RUNNING)

    def _mark(self, connection: Connection, work: Work, status: Status) -> None:
        for result, _ in unfinished_among(connection, [work.id]):
            self.store.change([Change(marked(result, status), attempt=_uncounted(result))], connection)

    def end(self, entry: Entry, outcome: Outcome) -> None:
        """Nothing is stored unless it is still this turn: a worker that froze may have seen its kernel time out."""
        with self.engine.begin() as connection:
            if not queue.finish(connection, entry):
                return
            failed_suites = self._conclude(connection, [entry.work.id], outcome, ran=True)
        for suite in failed_suites:
            unstarted = suites.unfinished_jobs(self.store, suite, [Status.QUEUED])
            self.abandon(unstarted, Outcome(FAILED_FAST), running_too=False)

    def give_back(self, entry: Entry, *, counts: bool = True, memory_bytes: int | None = None) -> None:
        """For another turn. One that ended by no fault of the job does not count as an attempt."""
        with self.engine.begin() as connection:
            if not queue.hold(connection, entry):
                queue.finish(connection, entry)  # if it was cancelled
                return
            if counts:
                queue.retry(connection, entry)
            else:
                queue.finish(connection, entry)
                queue.add(connection, [replace(entry.work, memory_bytes=memory_bytes or entry.work.memory_bytes)])
            self._mark(connection, entry.work, Status.QUEUED)
        logger.warning("job queued again", extra={"job_id": entry.work.id, "counts_as_attempt": counts})

    def abandon(self, ids: Sequence[str], outcome: Outcome, *, running_too: bool = True) -> None:
        """End jobs without waiting for a worker. A finished one keeps its verdict."""
        with self.transaction(len(ids)) as connection:
            self._conclude(connection, queue.cancel(connection, ids, running_too=running_too), outcome, ran=False)

    def recover(self, timeout_s: float) -> None:
        """Take jobs back from silent workers. Every API and every worker does this, so none is special."""
        with self.engine.begin() as connection:
            for worker in roster.strike_off_silent(connection, timeout_s):
                logger.warning("a worker has gone silent", extra={"worker": worker})
            orphans = queue.orphans(connection)
        for entry in orphans:
            self.give_back(entry)

    def _conclude(self, connection: Connection, ids: Sequence[str], outcome: Outcome, *, ran: bool) -> set[str]:
        """Gives the fail-fast suites that now have a failure."""
        verdict, reproducer = outcome
        jobs = unfinished_among(connection, ids) if isinstance(verdict, Report) else []
        if len(jobs) < len(ids):
            built = as_built(verdict)
            connection.execute(update(builds).where(builds.c.id.in_(ids)).values(result=built.model_dump_json()))
        if not jobs or not isinstance(verdict, Report):
            return set()
        changes = [concluded(result, verdict, reproducer) for result, _ in jobs]
        if ran:
            changes[0].attempt = _uncounted(jobs[0][0])
        for change in self.store.change(changes, connection):
            logs.finished(change.result, change.details)
        return {result.suite for result, fast in jobs if result.suite and ends_suite(verdict, result, fail_fast=fast)}
