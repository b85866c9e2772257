"""The API's side of a fleet. It runs nothing itself, and holds nothing that another replica would need."""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from pydantic import ByteSize
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from app.backends.registry import with_offers
from app.dispatch import attempt
from app.dispatch.attempt import Outcome
from app.dispatch.dispatcher import CANCELLED, BuildTicket, Counts, StoppingError, Ticket, UnavailableError, promised
from app.dispatch.fleet import ledger, queue, roster
from app.dispatch.fleet.listener import listen
from app.dispatch.fleet.queue import Work
from app.dispatch.fleet.roster import Member
from app.schemas.history import SuiteBrief
from app.schemas.request import Request, VerifyRequest
from app.schemas.workers import Host
from app.settings import Settings
from app.store import files
from app.store.database import migrate
from app.store.jobs import Idempotency, JobStore, StoredResult
from ops import SpecError

logger = logging.getLogger(__name__)

_UPKEEP_S = 1.0
# They all wait for the clock. More would only keep workers' verdicts and readers waiting behind them.
_ADDING_AT_ONCE = 2
_MIGRATION_LOCK = 0x6B766572696679


def prepare(store: JobStore) -> None:
    with store.engine.begin() as connection:
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))  # replicas may start together
        migrate(connection)
        queue.install(connection)


class FleetDispatcher:
    def __init__(self, settings: Settings, store: JobStore) -> None:
        self.stopping = False
        self.settings: Settings = with_offers(settings, [])
        self._own_settings = settings
        self._store = store
        # A read needs no transaction, and its rollback would make psycopg drop its prepared statements.
        self._reader = JobStore(store.engine.execution_options(isolation_level="AUTOCOMMIT"))
        self._ledger = ledger.Ledger(store)
        self._lock = threading.Lock()
        self._wake, self._closed = threading.Event(), threading.Event()
        self._watched: dict[str, Future[Any]] = {}
        self._builds: set[str] = set()
        self._news: set[str] = set()
        """Watched ids that may have finished."""
        self._just_added: set[str] = set()
        """Single jobs that were added since the last upkeep, and not heard of since."""
        self._just_fetched: set[Path] = set()
        """Since the last upkeep. Every case of a suite may name the same file."""
        self._adding = threading.Semaphore(_ADDING_AT_ONCE)
        self._surveying = threading.Lock()
        self._roster: tuple[str, ...] = ()
        self._members: list[Member] = []
        self._counts = Counts(0, 0, 0, 0)
        self._unserved_since: dict[str, float] = {}
        self._upkeep_due = 0.0
        self._upkeep = threading.Thread(target=self._serve, daemon=True)

    def start(self) -> None:
        with self._store.engine.begin() as connection:
            roster.declare_version(connection)
        self._survey()
        listen(self._store.engine, [queue.ENDED_CHANNEL, roster.CHANNEL], self._hear, self._closed)
        self._upkeep.start()

    def stop(self) -> None:
        """Callers who already wait get `drain_s` for their verdicts. Their jobs go on either way."""
        with self._lock:
            self.stopping = True
            watched = dict(self._watched)
        wait(watched.values(), self.settings.drain_s)
        self._closed.set()
        for job_id in watched:
            self._fail(job_id, "the service is stopping")

    def fetch(self, request: Request) -> None:
        if not self._members:
            self._survey()  # before a refusal, since one may have just joined
        kernels = [self.settings.kernels_dir / request.kernel.id] if request.kernel and request.kernel.id else []
        for path in (*kernels, *(self.settings.uploads_dir / each for each in request.upload_ids)):
            if path not in self._just_fetched or not path.exists():
                files.pull(self._store.engine, path)
                self._just_fetched.add(path)

    def head_start(self, request: VerifyRequest) -> None:
        """Its workers only see what is stored."""

    def build_ahead(self, request: VerifyRequest) -> None:
        """Each machine has its own build cache."""

    def submit(self, tickets: Sequence[Ticket], suite: SuiteBrief | None, once: Idempotency | None) -> None:
        # By its place in its suite, so that single jobs go first and suites interleave.
        works = [
            Work("verify", each.id, each.queue_name, each.memory_bytes, -place if suite else 0)
            for place, each in enumerate(tickets, 1)
        ]
        self._admit(works, [each.job.request for each in tickets])
        if not suite:
            self._just_added.update(each.id for each in tickets)
        with self._adding, self._ledger.transaction(len(works)) as connection:
            queue.add(connection, works)
            self._store.add([each.job for each in tickets], suite, once, connection)
        self._count("queued_in_suites" if suite else "queued_alone", len(works))

    def build(self, ticket: BuildTicket) -> None:
        work = Work("build", uuid.uuid4().hex, ticket.queue_name)
        self._admit([work], [ticket.request])
        self._ledger.add_build(work, ticket.request)
        self._count("queued_alone", 1)
        self._watch(work.id, ticket.done, is_build=True)

    def watch(self, job_id: str) -> Future[StoredResult]:
        return self._watch(job_id, promised(), is_build=False)

    def cancel(self, job_ids: Sequence[str]) -> None:
        self._ledger.abandon(job_ids, Outcome(CANCELLED))

    def counts(self) -> Counts:
        return self._counts

    @property
    def is_whole(self) -> bool:
        return self._upkeep.is_alive()

    def hosts(self) -> list[Host]:
        self._survey()
        return [each.host for each in self._members]

    def _count(self, name: str, added: int) -> None:
        """Until the next survey, so that a burst can't pass the queue's limit."""
        with self._lock:
            self._counts = self._counts._replace(**{name: getattr(self._counts, name) + added})

    def _admit(self, works: Sequence[Work], requests: Sequence[Request]) -> None:
        for work in works:
            limits = [each.host.max_tensor_bytes for each in self._members if work.queue_name in each.queue_names]
            if not limits:
                raise SpecError(
                    "device", f"no one worker has all of {work.queue_name}; GET /workers shows what each has"
                )
            if work.memory_bytes > min(limits):  # since any of them may take it
                raise SpecError("shape", f"the job takes {work.memory_bytes:,} bytes, and the limit is {min(limits):,}")
        for upload in {upload for request in requests for upload in request.upload_ids}:
            files.push(self._store.engine, self.settings.uploads_dir / upload)

    def _watch(self, job_id: str, future: Future[Any], *, is_build: bool) -> Future[Any]:
        with self._lock:
            if self.stopping:
                raise StoppingError(None if is_build else job_id)
            future = self._watched.setdefault(job_id, future)
            if is_build:
                self._builds.add(job_id)
            if job_id in self._just_added:
                return future
        self._hear(queue.ENDED_CHANNEL, job_id)  # it may have finished already
        return future

    def _hear(self, channel: str, payload: str) -> None:
        with self._lock:
            self._just_added.discard(payload)
            if channel == roster.CHANNEL or not payload:
                self._upkeep_due = 0
            elif payload in self._watched:
                self._news.add(payload)
            else:
                return
        self._wake.set()

    def _serve(self) -> None:
        while not self._closed.is_set():
            self._wake.wait(max(0, self._upkeep_due - time.monotonic()))
            self._wake.clear()
            with self._lock:
                if due := time.monotonic() >= self._upkeep_due:
                    self._upkeep_due = time.monotonic() + _UPKEEP_S
                    self._just_added.clear()
                    self._just_fetched.clear()
                news, self._news = list(self._watched if due else self._news), set()
            try:
                self._answer(news)
                if due:
                    self._ledger.recover(self.settings.worker_timeout_s)
                    self._mind_unserved(self._survey())
            except SQLAlchemyError as error:
                logger.warning("the store can't be used just now", extra={"error": str(error)})
            except Exception:  # this thread is all that answers waiting callers
                logger.exception("the fleet's upkeep failed")

    def _answer(self, ids: Sequence[str]) -> None:
        builds = [each for each in ids if each in self._builds]
        results = (self._reader.finished(ids) if ids else {}) | (self._ledger.collect_builds(builds) if builds else {})
        for job_id, result in results.items():
            if future := self._forget(job_id):
                future.set_result(result)

    def _forget(self, job_id: str) -> Future[Any] | None:
        with self._lock:
            self._builds.discard(job_id)
            return self._watched.pop(job_id, None)

    def _fail(self, job_id: str, why: str) -> None:
        stored = job_id not in self._builds
        if future := self._forget(job_id):
            future.set_exception(UnavailableError(why, job_id if stored else None))

    def _survey(self) -> set[str]:
        """Look at the workers and the queue. Gives the queues in which jobs wait for nobody."""
        with self._surveying:
            with self._reader.engine.connect() as connection:
                listed, depths = roster.members(connection), queue.depths(connection)
            if listed != self._roster:
                self._roster, self._members = listed, [Member.model_validate_json(each) for each in listed]
                settings = with_offers(self._own_settings, [each.offer for each in self._members])
                if self._members:  # this machine's own memory is beside the point
                    settings.max_tensor_bytes = ByteSize(max(each.host.max_tensor_bytes for each in self._members))
                self.settings = settings
            jobs: Counter[str] = Counter()
            for each in depths:
                jobs["running" if each.running else "in_suites" if each.in_suite else "alone"] += each.jobs
            workers = sum(each.host.workers for each in self._members)
            self._counts = Counts(jobs["alone"], jobs["in_suites"], jobs["running"], workers)
            served = {queue_name for each in self._members for queue_name in each.queue_names}
            return {each.queue_name for each in depths if not each.running} - served

    def _mind_unserved(self, queue_names: set[str]) -> None:
        """A worker may be restarting. After that long its callers are told, and much later its jobs are ended."""
        now = time.monotonic()
        self._unserved_since = {queue_name: self._unserved_since.get(queue_name, now) for queue_name in queue_names}
        for queue_name, since in self._unserved_since.items():
            why = f"the last worker that could run this job ({queue_name}) is gone"
            given_up = now - since >= self.settings.abandon_after_s
            if given_up or (self._watched and now - since >= self.settings.worker_timeout_s):
                with self._reader.engine.connect() as connection:
                    stranded = [each.id for each in queue.waiting(connection, [queue_name])]
                if given_up:
                    self._ledger.abandon(stranded, attempt.error(f"{why}, and none came in {now - since:,.0f} s"))
                    continue
                for job_id in stranded:
                    self._fail(job_id, why)
