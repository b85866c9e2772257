"""One try at a job, and the rules around it. The embedded pool and a fleet's machines both go by these."""

import contextlib
import logging
import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from app import logs
from app.dispatch.worker_handle import StartError, WorkerHandle, WorkerLostError
from app.schemas.history import Place
from app.schemas.orders import MoreMemoryNeeded, Order
from app.schemas.report import Report
from app.settings import Settings
from kverify.results import BuildResult, Status

logger = logging.getLogger(__name__)

MOST_ATTEMPTS = 3


class Outcome(NamedTuple):
    verdict: Report | BuildResult
    reproducer: bytes | None = None


class Retry(NamedTuple):
    counts: bool
    """Towards `MOST_ATTEMPTS`. A stop that was asked for is not the job's doing."""
    memory_bytes: int | None = None
    """What to set aside for it from now on."""


def error(summary: str) -> Outcome:
    return Outcome(Report(Status.ERROR, summary))


def mishap(problem: Exception) -> Outcome:
    """For an exception that nothing foresaw. It ends the job, and never the thread that serves it."""
    logger.error("a job ended in an error", exc_info=problem)
    return error(f"the service could not finish this job: {problem!a}"[:500])


def as_built(verdict: Report | BuildResult) -> BuildResult:
    """A build that never reached its worker ends as a job would, and that becomes its answer."""
    return verdict if isinstance(verdict, BuildResult) else BuildResult(status="error", summary=verdict.summary)


def room_beside(running_bytes: Iterable[int], settings: Settings) -> float:
    """The most memory that one more job may have. A job alone always starts."""
    in_use = sum(running_bytes)
    return settings.max_tensor_bytes - in_use if in_use else math.inf


def ends_suite(verdict: Report, place: Place, *, fail_fast: bool) -> bool:
    """Whether the cases that have not started are now cancelled."""
    return fail_fast and verdict.status is (Status.PASSED if place.xfail else Status.FAILED)


class Attempt:
    """Any thread may stop it, before or while it runs."""

    def __init__(self, earlier: int) -> None:
        self.earlier = earlier
        self.stopped = False
        self._lock = threading.Lock()
        self._worker: WorkerHandle | None = None

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            if self._worker:
                self._worker.kill()

    def _assign(self, worker: WorkerHandle | None) -> bool:
        """Whether it is still wanted."""
        with self._lock:
            self._worker = worker
            return not self.stopped


class WorkerSlot:
    """One thread's worker process, which is replaced when it ends."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._worker: WorkerHandle | None = None
        self._sent_ahead: Order | None = None

    @property
    def is_ready(self) -> bool:
        return self._worker is not None and self._worker.alive

    def make_ready(self) -> WorkerHandle:
        """Raises `StartError`."""
        if self._worker is None or not self._worker.alive:
            self.close()
            worker = WorkerHandle(self._settings)
            worker.wait_until_ready()
            self._worker = worker
        return self._worker

    def send_ahead(self, order: Order) -> None:
        """From another thread, while this slot's own is idle. Its next `run` has to be of this order."""
        with contextlib.suppress(Exception):  # `run` then sends it, and meets the same
            if self._worker:
                self._worker.send(order)
                self._sent_ahead = order

    def run(self, attempt: Attempt, order: Order, on_start: Callable[[], None] = lambda: None) -> Outcome | Retry:
        with logs.about(order.job_id):
            try:
                return self._run(attempt, order, on_start)
            except Exception as problem:
                return mishap(problem)

    def _run(self, attempt: Attempt, order: Order, on_start: Callable[[], None]) -> Outcome | Retry:
        if attempt.earlier >= MOST_ATTEMPTS:
            return error(f"its worker died each of the {MOST_ATTEMPTS} times that this job was started")
        try:
            worker = self.make_ready()
        except StartError as problem:
            return error(f"no worker could start: {problem}")
        outcome, needed_bytes = None, None
        try:
            if attempt._assign(worker):
                if self._sent_ahead is not order:
                    worker.send(order)
                self._sent_ahead = None
                on_start()
                outcome = Outcome(*worker.receive())
        except MoreMemoryNeeded as needed:
            needed_bytes = needed.memory_bytes
        except WorkerLostError:
            if not attempt.stopped:
                logger.warning("a worker died during a job")
        finally:
            if not attempt._assign(None) or not (outcome or needed_bytes):
                self.close()
        if needed_bytes:
            return Retry(counts=False, memory_bytes=needed_bytes)
        if outcome is None:
            return Retry(counts=not attempt.stopped)
        return outcome

    def close(self) -> None:
        worker, self._worker, self._sent_ahead = self._worker, None, None
        if worker:
            worker.close()


def start_slots(settings: Settings, serve: Callable[[WorkerSlot], None], threads: list[threading.Thread]) -> None:
    """Adds to `threads` one for each worker, which it serves. Raises `StartError` unless every worker comes up."""

    def run(started: Future[None]) -> None:
        slot = WorkerSlot(settings)
        try:
            slot.make_ready()
        except Exception as problem:
            started.set_exception(problem)
            return
        started.set_result(None)
        serve(slot)
        slot.close()

    starts: list[Future[None]] = [Future() for _ in range(settings.workers)]
    for each in starts:
        threads.append(threading.Thread(target=run, args=[each], daemon=True))
        threads[-1].start()
    for each in starts:
        each.result()
