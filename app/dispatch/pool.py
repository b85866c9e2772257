"""The embedded worker pool: a thread for each worker process, fed from a queue that the store backs."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, wait

from app import logs
from app.backends.capabilities import this_host
from app.dispatch.attempt import (
    Attempt,
    Outcome,
    Retry,
    WorkerSlot,
    as_built,
    ends_suite,
    mishap,
    room_beside,
    start_slots,
)
from app.dispatch.dispatcher import CANCELLED, FAILED_FAST, BuildTicket, Counts, HeadStart, StoppingError, Ticket
from app.dispatch.lanes import Lanes
from app.dispatch.recorder import Recorder
from app.planning.admission import new_job_id
from app.schemas.history import SuiteBrief
from app.schemas.orders import Order
from app.schemas.report import Report
from app.schemas.request import Request, VerifyRequest
from app.schemas.workers import Host
from app.settings import Settings
from app.store.jobs import Change, Idempotency, JobStore, StoredResult, concluded, marked
from kverify.results import BuildResult, Status

logger = logging.getLogger(__name__)

_RECHECK_S = 0.25
_CANCEL_WAIT_S = 30
_REFUSAL_WAIT_S = 0.25

_Work = Ticket | BuildTicket | HeadStart


class Pool:
    def __init__(self, settings: Settings, store: JobStore) -> None:
        self.settings = settings
        self._store = store
        self._recorder = Recorder(store, self._announce)
        self._lock = threading.RLock()
        self._idle: dict[WorkerSlot, threading.Condition] = {}
        """The worker that finished last is woken first, since its memory is ready."""
        self.stopping = False
        self._tickets: dict[str, Ticket] = {}
        """Until their verdict is stored."""
        self._undecided: set[Ticket] = set()
        self._lanes = Lanes()
        self._running: dict[_Work, Attempt] = {}
        self._head_starts: dict[WorkerSlot, tuple[_Work, Attempt]] = {}
        self._builds: deque[BuildTicket] = deque()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Raises `StartError` unless every worker comes up."""
        start_slots(self.settings, self._serve, self._threads)

    def stop(self) -> None:
        with self._lock:
            self.stopping = True
            self._wake(len(self._idle))
            for attempt in self._running.values():
                attempt.stop()
            while self._builds:
                self._builds.pop().done.set_exception(StoppingError())
        for thread in self._threads:
            thread.join()
        self._closed.set()
        self._recorder.close()
        with self._lock:
            left, self._tickets = self._tickets, {}
        for ticket in left.values():
            ticket.done.set_exception(StoppingError(ticket.id))

    def counts(self) -> Counts:
        with self._lock:
            alone, in_suites = self._lanes.lengths()
            return Counts(alone + len(self._builds), in_suites, len(self._running), self.settings.workers)

    @property
    def is_whole(self) -> bool:
        return self._recorder.is_alive and all(thread.is_alive() for thread in self._threads)

    def hosts(self) -> list[Host]:
        return [this_host(self.settings)]

    def fetch(self, request: Request) -> None:
        """There is no other machine."""

    def head_start(self, request: VerifyRequest) -> HeadStart | None:
        with self._lock:
            if not self._is_quiet():
                return None
            slot, woken = self._idle.popitem()
            # Its size is not known yet. So no other job starts, and a worker hands it back if it is large.
            begun = HeadStart(Order(request, new_job_id(), reserved_bytes=0), self.settings.max_tensor_bytes)
            slot.send_ahead(begun.order)
            self._head_starts[slot] = self._started(begun, 0)
            woken.notify()
            return begun

    def build_ahead(self, request: VerifyRequest) -> BuildTicket | None:
        with self._lock:
            if not self._is_quiet():
                return None
            self.build(ticket := BuildTicket(request))
            self._lanes.note_build(ticket)
            return ticket

    def _is_quiet(self) -> bool:
        is_busy = self.stopping or self._running or self.counts().queued
        return bool(self._idle) and not is_busy and self._recorder.has_room()

    def submit(self, tickets: Sequence[Ticket], suite: SuiteBrief | None, once: Idempotency | None) -> None:
        jobs = [ticket.job for ticket in tickets]
        if once:  # a retry may have overtaken it, and only the store can tell
            self._store.add(jobs, suite, once)
            self.put(tickets)
            return
        try:
            with self._recorder.holding([ticket.id for ticket in tickets]):
                self.put(tickets)
                self._store.add(jobs, suite)
        except BaseException:
            with self._lock:
                self._cancel(tickets, CANCELLED)
            raise

    def build(self, ticket: BuildTicket) -> None:
        with self._lock:
            if self.stopping:
                raise StoppingError
            self._builds.append(ticket)
            self._wake(1)

    def put(self, tickets: Sequence[Ticket]) -> None:
        with self._lock:
            if not self.stopping:
                self._tickets |= {ticket.id: ticket for ticket in tickets}
                self._undecided.update(tickets)
                if tickets and (begun := tickets[0].head_start):
                    self._running[tickets[0]] = self._running.pop(begun)
                    begun.ticket.set_result(tickets[0])
                else:
                    self._lanes.add(tickets)
                self._wake(sum(self._lanes.lengths()))

    def watch(self, job_id: str) -> Future[StoredResult] | None:
        if self.stopping:
            raise StoppingError(job_id)
        return ticket.done if (ticket := self._tickets.get(job_id)) else None

    def cancel(self, job_ids: Sequence[str]) -> None:
        with self._lock:
            tickets = [self._tickets[job] for job in job_ids if job in self._tickets]
            self._cancel(tickets, CANCELLED)
        wait([ticket.done for ticket in tickets], _CANCEL_WAIT_S)

    def _cancel(self, tickets: Sequence[Ticket], verdict: Report) -> None:
        self._lanes.remove(tickets)
        for ticket in tickets:
            if attempt := self._running.get(ticket):
                attempt.stop()
            self._conclude(ticket, verdict)
        self._wake(len(self._idle))

    def _serve(self, slot: WorkerSlot) -> None:
        while not self.stopping:
            try:
                if taken := self._take(slot):
                    self._attend(*taken, slot)
            except Exception:
                logger.exception("a worker could not take or finish a job")
                self._closed.wait(_RECHECK_S)

    def _attend(self, work: _Work, attempt: Attempt, slot: WorkerSlot) -> None:
        work = (work.ticket.result() or work) if isinstance(work, HeadStart) else work
        try:
            match work:
                case Ticket():
                    self._run(work, attempt, slot)
                case BuildTicket():
                    self._build(work, attempt, slot)
                case HeadStart():
                    _drop(work, attempt, slot)
        finally:
            with self._lock:
                del self._running[work]
                if any(self._lanes.lengths()):
                    self._wake(len(self._idle))

    def _take(self, slot: WorkerSlot) -> tuple[_Work, Attempt] | None:
        with self._lock:
            while not self.stopping:
                if slot in self._head_starts:
                    return self._head_starts.pop(slot)
                if self._builds:
                    return self._started(self._builds.popleft(), 0)
                ticket = self._lanes.upcoming()
                if ticket and self._can_start(ticket):
                    self._lanes.start(ticket)
                    return self._started(ticket, ticket.job.attempts)
                self._idle[slot] = woken = threading.Condition(self._lock)
                woken.wait(_RECHECK_S if any(self._lanes.lengths()) else None)
                self._idle.pop(slot, None)
            return None

    def _started(self, work: _Work, earlier: int) -> tuple[_Work, Attempt]:
        self._running[work] = Attempt(earlier)
        return work, self._running[work]

    def _wake(self, count: int) -> None:
        for _ in range(min(count, len(self._idle))):
            self._idle.popitem()[1].notify()

    def _can_start(self, ticket: Ticket) -> bool:
        room = room_beside((each.memory_bytes for each in self._running), self.settings)
        return ticket.memory_bytes <= room and ticket not in self._running and self._recorder.has_room()

    def _build(self, ticket: BuildTicket, attempt: Attempt, slot: WorkerSlot) -> None:
        """A build is not stored, so it is not tried again either."""
        ended = slot.run(attempt, Order(ticket.request, builds_only=True))
        with self._lock:
            self._lanes.forget(ticket)
        lost = BuildResult(status="error", summary="its worker ended before this build did; post it again")
        ticket.done.set_result(as_built(ended.verdict) if isinstance(ended, Outcome) else lost)

    def _run(self, ticket: Ticket, attempt: Attempt, slot: WorkerSlot) -> None:
        job, begun, ticket.head_start = ticket.job, ticket.head_start, None
        order = begun.order if begun else Order(job.request, ticket.id, ticket.memory_bytes)

        def count() -> None:
            job.attempts += 1
            self._mark(ticket, Status.RUNNING, attempt=1)

        try:
            self._settle(ticket, attempt, slot.run(attempt, order, count))
        except Exception as problem:  # as for a verdict that can't be written out
            with logs.about(ticket.id):
                self._settle(ticket, attempt, mishap(problem))

    def _settle(self, ticket: Ticket, attempt: Attempt, ended: Outcome | Retry) -> None:
        match ended:
            case Retry(counts, memory_bytes):
                with self._lock:
                    if ticket in self._undecided:
                        uncounted = 0 if counts else attempt.earlier - ticket.job.attempts
                        ticket.job.attempts += uncounted
                        ticket.memory_bytes = memory_bytes or ticket.memory_bytes
                        self._mark(ticket, Status.QUEUED, attempt=uncounted)
                        self._lanes.put_back(ticket)
            case Outcome(Report() as verdict, reproducer):
                self._conclude(ticket, verdict, reproducer)

    def _mark(self, ticket: Ticket, status: Status, attempt: int) -> None:
        result = marked(ticket.job.result, status)
        with self._lock:
            if ticket in self._undecided:
                # A quick job's verdict overtakes the news that it is running, which saves a write.
                self._recorder.record(Change(result, attempt=attempt), urgent=status is Status.QUEUED)

    def _conclude(self, ticket: Ticket, verdict: Report, reproducer: bytes | None = None) -> None:
        """Whoever comes second, be it a cancellation or a worker, changes nothing."""
        change = concluded(ticket.job.result, verdict, reproducer)
        with self._lock:
            if ticket not in self._undecided:
                return
            self._undecided.remove(ticket)
            self._lanes.forget(ticket)
            self._recorder.record(change, urgent=not (ticket.suite and self._lanes.lengths()[1]))
            if ticket.suite and ends_suite(verdict, ticket.job.result, fail_fast=ticket.job.fail_fast):
                self._cancel(self._lanes.of_suite(ticket.suite), FAILED_FAST)

    def _announce(self, stored: Sequence[Change]) -> None:
        for change in stored:
            if change.is_verdict:
                with self._lock:
                    ticket = self._tickets.pop(change.result.id, None)
                if ticket:
                    ticket.done.set_result(change.stored)


def _drop(refused: HeadStart, attempt: Attempt, slot: WorkerSlot) -> None:
    """Its worker mostly refuses it too. One that goes on is ended, since it holds up all other jobs."""
    timer = threading.Timer(_REFUSAL_WAIT_S, attempt.stop)
    timer.start()
    try:
        slot.run(attempt, refused.order)
    finally:
        timer.cancel()
