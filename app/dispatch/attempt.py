"""One try at a job, and the rules around it. The embedded pool and a fleet's machines both go by these."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from app.dispatch.pause_detector import PauseDetector
from app.dispatch.worker_handle import StartError, WorkerHandle, WorkerLostError
from app.schemas.request import Request
from app.schemas.result import BuildResult, Status, Verdict
from app.settings import Settings

MOST_ATTEMPTS = 3


class Outcome(NamedTuple):
    verdict: Verdict | BuildResult
    reproducer: bytes | None = None


class Retry(NamedTuple):
    counts: bool
    """Towards `MOST_ATTEMPTS`. A stop that was asked for is not the job's doing."""


def error(summary: str) -> Outcome:
    return Outcome(Verdict(status=Status.ERROR, summary=summary))


def as_built(verdict: Verdict | BuildResult) -> BuildResult:
    """A build that never reached its worker ends as a job would, and that becomes its answer."""
    return verdict if isinstance(verdict, BuildResult) else BuildResult(status="error", summary=verdict.summary)


def room_beside(running_bytes: Iterable[int], settings: Settings) -> float:
    """The most tensor bytes that one more job may have. A job alone always starts."""
    in_use = sum(running_bytes)
    return settings.max_tensor_bytes - in_use if in_use else math.inf


def ends_suite(verdict: Verdict, *, fail_fast: bool) -> bool:
    """Whether the cases that have not started are now cancelled."""
    return fail_fast and verdict.status is Status.FAILED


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

    def __init__(self, settings: Settings, pauses: PauseDetector) -> None:
        self._settings = settings
        self._pauses = pauses
        self._worker: WorkerHandle | None = None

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

    def run(self, attempt: Attempt, request: Request, on_start: Callable[[], None] = lambda: None) -> Outcome | Retry:
        if attempt.earlier >= MOST_ATTEMPTS:
            return error(f"its worker died each of the {MOST_ATTEMPTS} times that this job was started")
        try:
            worker = self.make_ready()
        except StartError as problem:
            return error(f"no worker could start: {problem}")
        started, outcome = time.monotonic(), None
        try:
            if attempt._assign(worker):
                worker.send(request)
                on_start()
                outcome = Outcome(*worker.receive())
        except WorkerLostError:
            pass
        finally:
            if not attempt._assign(None) or outcome is None:
                self.close()
        if outcome is None or self._pauses.may_have_caused(outcome.verdict, started):
            return Retry(counts=not attempt.stopped)
        return outcome

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None


def start_slots(
    settings: Settings, closed: threading.Event, serve: Callable[[WorkerSlot], None], threads: list[threading.Thread]
) -> None:
    """Adds to `threads` one for each worker, which it serves. Raises `StartError` unless every worker comes up."""
    pauses = PauseDetector(closed)

    def run(started: Future[None]) -> None:
        slot = WorkerSlot(settings, pauses)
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
