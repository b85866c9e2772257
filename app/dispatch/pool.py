"""The embedded worker pool: a thread for each worker process, fed from a queue that the store backs."""

import contextlib
import logging
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from sqlalchemy.exc import SQLAlchemyError

from app.dispatch.worker_handle import StartError, WorkerHandle, WorkerLostError
from app.schemas.request import VerifyRequest
from app.schemas.result import Result, Status, Verdict
from app.settings import Settings
from app.store.jobs import JobStore

logger = logging.getLogger(__name__)

_MOST_ATTEMPTS = 3
_RETRY_S = 1.0


class StoppingError(RuntimeError):
    """The service stopped first. The job is stored, and runs after the next start."""


@dataclass(eq=False)
class Ticket:
    request: VerifyRequest
    result: Result
    tensor_bytes: int
    attempts: int = 0
    done: Future[Result] = field(default_factory=Future)
    worker: WorkerHandle | None = None


class Pool:
    def __init__(self, settings: Settings, store: JobStore) -> None:
        self._settings = settings
        self._store = store
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._tickets: dict[str, Ticket] = {}
        self._waiting: deque[Ticket] = deque()
        self._running: set[Ticket] = set()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Raises `StartError` unless every worker comes up."""
        started: list[Future[None]] = [Future() for _ in range(self._settings.workers)]
        self._threads = [threading.Thread(target=self._serve, args=[each], daemon=True) for each in started]
        for thread in self._threads:
            thread.start()
        for each in started:
            each.result()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
            for ticket in self._running:
                if ticket.worker:
                    ticket.worker.kill()
        for thread in self._threads:
            thread.join()
        with self._changed:
            left, self._tickets = self._tickets, {}
        for ticket in left.values():
            ticket.done.set_exception(StoppingError(ticket.result.id))

    def counts(self) -> tuple[int, int]:
        """Queued and running."""
        return len(self._waiting), len(self._running)

    def put(self, ticket: Ticket) -> None:
        ticket.done.set_running_or_notify_cancel()  # a caller who hangs up must not cancel it
        with self._changed:
            if self._stopping.is_set():
                ticket.done.set_exception(StoppingError(ticket.result.id))
                return
            self._tickets[ticket.result.id] = ticket
            self._waiting.append(ticket)
            self._changed.notify()

    def cancel(self, job_id: str) -> None:
        ticket = self._tickets.get(job_id)
        if ticket and self._finish(ticket, Verdict(status=Status.CANCELLED, summary="cancelled before a verdict")):
            with self._changed:
                with contextlib.suppress(ValueError):
                    self._waiting.remove(ticket)
                if ticket.worker:
                    ticket.worker.kill()

    def _serve(self, started: Future[None]) -> None:
        try:
            worker = self._new_worker()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        while ticket := self._take():
            try:
                if not worker.alive:
                    worker.close()
                    worker = self._new_worker()
                self._run(ticket, worker)
            except WorkerLostError:
                worker.close()
                self._interrupted(ticket)
            except StartError as error:
                self._keep_trying(ticket, Verdict(status=Status.ERROR, summary=f"no worker could start: {error}"))
            finally:
                with self._changed:
                    self._running.discard(ticket)
                    if self._waiting:
                        self._changed.notify_all()
        worker.close()

    def _new_worker(self) -> WorkerHandle:
        worker = WorkerHandle(self._settings)
        worker.wait_until_ready()
        return worker

    def _take(self) -> Ticket | None:
        """The oldest job, once its tensors fit in memory beside those of the running ones."""

        def next_fits() -> bool:
            in_use = sum(each.tensor_bytes for each in self._running)
            return bool(self._waiting) and (
                not in_use or in_use + self._waiting[0].tensor_bytes <= self._settings.max_tensor_bytes
            )

        with self._changed:
            self._changed.wait_for(
                lambda: self._stopping.is_set() or (next_fits() and self._waiting[0] not in self._running)
            )
            if self._stopping.is_set():
                return None
            self._running.add(ticket := self._waiting.popleft())
            return ticket

    def _run(self, ticket: Ticket, worker: WorkerHandle) -> None:
        if ticket.attempts >= _MOST_ATTEMPTS:
            summary = f"its worker died each of the {ticket.attempts} times that this job was started"
            self._keep_trying(ticket, Verdict(status=Status.ERROR, summary=summary))
            return
        with self._changed:
            if ticket.done.done() or self._stopping.is_set():
                return
            ticket.worker = worker
        try:
            ticket.attempts += 1
            worker.send(ticket.request)
            self._mark(ticket, Status.RUNNING, attempt=1)
            verdict, reproducer = worker.receive()
        finally:
            with self._changed:
                ticket.worker = None
        self._keep_trying(ticket, verdict, reproducer)

    def _interrupted(self, ticket: Ticket) -> None:
        if ticket.done.done():
            return
        # A stop that was asked for is not the job's doing, so it does not count as an attempt.
        self._mark(ticket, Status.QUEUED, attempt=-1 if self._stopping.is_set() else 0)
        with self._changed:
            self._waiting.appendleft(ticket)

    def _mark(self, ticket: Ticket, status: Status, attempt: int) -> None:
        try:
            self._store.change(
                ticket.result.model_copy(update={"status": status, "summary": status.value}), attempt=attempt
            )
        except SQLAlchemyError:
            logger.exception("job %s could not be marked as %s", ticket.result.id, status)

    def _keep_trying(self, ticket: Ticket, verdict: Verdict, reproducer: bytes | None = None) -> None:
        """A verdict is kept until the store takes it, as it may not while the disk is full."""
        while True:
            try:
                self._finish(ticket, verdict, reproducer)
                return
            except SQLAlchemyError:
                logger.exception("the verdict of job %s could not be stored", ticket.result.id)
            if self._stopping.wait(_RETRY_S):
                return

    def _finish(self, ticket: Ticket, verdict: Verdict, reproducer: bytes | None = None) -> bool:
        result = ticket.result.concluded(verdict, has_reproducer=reproducer is not None)
        if not self._store.change(result, reproducer):
            return False
        with self._changed:
            waited_for = self._tickets.pop(result.id, None)
        if waited_for:
            ticket.done.set_result(result)
        return True
