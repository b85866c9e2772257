"""`kverify worker`: one machine of a fleet, with a thread for each of its worker processes."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from app import logs
from app.backends.capabilities import this_host
from app.backends.registry import offer
from app.dispatch.attempt import Attempt, Outcome, Retry, WorkerSlot, error, mishap, room_beside, start_slots
from app.dispatch.fleet import ledger, queue, roster
from app.dispatch.fleet.listener import listen
from app.dispatch.fleet.queue import Entry
from app.dispatch.worker_handle import StartError
from app.schemas.orders import Order
from app.schemas.problems import from_pydantic
from app.schemas.request import BuildRequest, Request, VerifyRequest
from app.settings import Settings
from app.store import files
from app.store.jobs import JobStore
from kverify.results import BuildResult

logger = logging.getLogger(__name__)

_RETRY_S = 0.5
_POLL_S = 2.0
_QUICK_S = 0.1
_BEATS_IN_A_TIMEOUT = 5
_REQUESTS: dict[str, type[Request]] = {"build": BuildRequest, "verify": VerifyRequest}


@dataclass(eq=False)
class _Turn:
    entry: Entry
    request_json: str
    attempt: Attempt


class Node:
    def __init__(self, settings: Settings, store: JobStore) -> None:
        self.stop_requested = threading.Event()
        self._settings = settings
        self._engine = store.engine
        self._autocommitting = store.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._ledger = ledger.Ledger(store)
        self._member = roster.Member(host=this_host(settings), offer=offer(settings))
        self._id = 0
        self._joined, self._closed = threading.Event(), threading.Event()
        self._look_again, self._check_turns = threading.Event(), threading.Event()
        self._taking = threading.Lock()
        self._lock = threading.Lock()
        self._turns: set[_Turn] = set()
        self._unsure = False
        """The database failed while a job was being taken, so that job may be ours without our knowing."""
        self._refusal: StartError | None = None

    def run(self, on_ready: Callable[[], None]) -> None:
        """Until `stop_requested`, and then until it has drained. Raises `StartError`."""
        if not self._await_api():
            return
        threads: list[threading.Thread] = []
        start_slots(self._settings, self._serve, threads)
        self._persist(self._join)
        self._joined.set()
        listen(self._engine, [queue.CHANNEL], self._hear, self._closed)
        threading.Thread(target=self._keep_up, daemon=True).start()
        on_ready()
        self.stop_requested.wait()
        self._drain(threads)
        if self._refusal:
            raise self._refusal

    def _await_api(self) -> bool:
        """The API makes the schema, and says which version it is."""
        if not self._check_version():
            logger.warning("waiting for `kverify serve` to start on this database")
        while not self._check_version():
            if self.stop_requested.wait(_RETRY_S):
                return False
        return True

    def _check_version(self) -> bool:
        with self._engine.connect() as connection:
            wanted = roster.wanted_version(connection)
        if wanted not in (None, roster.VERSION):
            raise StartError(f"this worker is kverify {roster.VERSION} and the API is {wanted}; install {wanted} here")
        return wanted is not None

    def _join(self) -> None:
        with self._engine.begin() as connection:
            joined = roster.join(connection, self._member)
        self._id = joined
        self._look_again.set()

    def _drain(self, threads: list[threading.Thread]) -> None:
        logger.info("draining")
        self._look_again.set()
        with contextlib.suppress(SQLAlchemyError), self._engine.begin() as connection:
            roster.withdraw(connection, self._id)
        _join_all(threads, self._settings.drain_s)
        self._kill(lambda _: True)
        _join_all(threads, _POLL_S)
        self._closed.set()
        with contextlib.suppress(SQLAlchemyError), self._engine.begin() as connection:
            roster.leave(connection, self._id)

    def _hear(self, _: str, payload: str) -> None:
        (self._check_turns if "abort" in payload else self._look_again).set()

    def _keep_up(self) -> None:
        timeout_s = self._settings.worker_timeout_s
        while not self._closed.is_set():
            try:
                self._beat()
                self._check_version()
                self._ledger.recover(timeout_s)
            except SQLAlchemyError as problem:
                logger.warning("the store can't be used just now", extra={"error": str(problem)})
            except StartError as refusal:
                self._refusal = refusal
                self.stop_requested.set()
            except Exception:  # without this thread the machine would be taken for dead
                logger.exception("a worker's upkeep failed")
            self._check_turns.wait(timeout_s / _BEATS_IN_A_TIMEOUT)
            self._check_turns.clear()

    def _beat(self) -> None:
        """Also stops the kernels of jobs that have been cancelled or taken over."""
        with self._lock:
            earlier = set(self._turns)
        with self._engine.begin() as connection:
            alive = roster.beat(connection, self._id)
            ours = queue.taken_by(connection, self._id)
        self._kill(lambda turn: ours.get(turn.entry, turn in earlier))
        with contextlib.suppress(OSError):
            self._settings.heartbeat_file.touch()
        if not alive and not self.stop_requested.is_set():
            logger.warning("this worker was taken for dead, and joins again")
            self._join()

    def _kill(self, chosen: Callable[[_Turn], bool]) -> None:
        with self._lock:
            for turn in self._turns:
                if chosen(turn):
                    turn.attempt.stop()

    def _serve(self, slot: WorkerSlot) -> None:
        self._joined.wait()
        while not self.stop_requested.is_set():
            try:
                slot.make_ready()  # first, so that a machine which can't run jobs leaves them to others
                if turn := self._take(slot):
                    self._run(turn, slot)
            except Exception:  # whatever it had taken goes back to the queue
                logger.exception("a worker could not take or finish a job")
                self._unsure = True
                self.stop_requested.wait(_POLL_S)

    def _take(self, slot: WorkerSlot) -> _Turn | None:
        """One idle thread looks at the queue, and the others wait behind it."""
        with self._taking:
            while not self.stop_requested.is_set() and slot.is_ready:
                self._look_again.clear()
                try:
                    if turn := self._try_taking():
                        return turn
                except SQLAlchemyError:
                    self._unsure = True
                self._look_again.wait(_RETRY_S if self._unsure else _POLL_S)
            return None

    def _try_taking(self) -> _Turn | None:
        with self._lock:
            running = {turn.entry for turn in self._turns}
        if self._unsure:
            self._unsure = False
            with self._engine.connect() as connection:
                strays = queue.taken_by(connection, self._id).keys() - running
            for stray in strays:
                self._ledger.give_back(stray)
        room = room_beside((each.work.memory_bytes for each in running), self._settings)
        with self._autocommitting.connect() as connection:
            if not (entry := queue.take(connection, self._member.queue_names, self._id, room)):
                return None
            if (request := ledger.request_json(connection, entry.work)) is None:
                queue.finish(connection, entry)
                self._look_again.set()
                return None
        turn = _Turn(entry, request, Attempt(entry.attempts))
        with self._lock:
            self._turns.add(turn)
        return turn

    def _run(self, turn: _Turn, slot: WorkerSlot) -> None:
        entry = turn.entry
        try:
            with self._shown_as_running(entry):
                ended = self._attempt(turn, slot)
            if isinstance(ended, Retry):
                self._persist(functools.partial(self._ledger.give_back, entry, **ended._asdict()))
            else:
                self._persist(functools.partial(self._ledger.end, entry, ended))
        except Exception as problem:  # as for a verdict that can't be written out
            with logs.about(entry.work.id):
                self._persist(functools.partial(self._ledger.end, entry, mishap(problem)))
        finally:
            with self._lock:
                self._turns.remove(turn)
            self._look_again.set()

    @contextlib.contextmanager
    def _shown_as_running(self, entry: Entry) -> Iterator[None]:
        """A quick job's verdict overtakes the news that it is running, which saves a write."""
        news = threading.Timer(_QUICK_S, self._persist, [lambda: self._ledger.mark_running(entry)])
        news.start()
        try:
            yield
        finally:
            news.cancel()
            news.join()

    def _attempt(self, turn: _Turn, slot: WorkerSlot) -> Outcome | Retry:
        """With the files that the job needs brought here first, and the kernel that a build keeps sent back."""
        logger.info("job started", extra={"job_id": turn.entry.work.id, "attempt": turn.entry.attempts + 1})
        try:
            request = _REQUESTS[turn.entry.work.kind].stored(turn.request_json)
            for upload in request.upload_ids:
                self._persist(functools.partial(files.pull, self._engine, self._settings.uploads_dir / upload))
            work = turn.entry.work
            ended = slot.run(
                turn.attempt, Order(request, work.id, work.memory_bytes, isinstance(request, BuildRequest))
            )
            match ended:
                case Outcome(BuildResult(id=str(kernel))):
                    self._persist(functools.partial(files.push, self._engine, self._settings.kernels_dir / kernel))
            return ended
        except ValidationError as problem:
            return error(f"this version can't read the stored request: {from_pydantic(problem.errors()).detail}")
        except OSError as problem:
            return error(f"the worker could not keep this job's files: {problem.strerror}")

    def _persist(self, step: Callable[[], None]) -> None:
        """A verdict is kept until the database takes it, as it may not while it is down or its disk is full."""
        while not self._closed.is_set():
            try:
                return step()
            except SQLAlchemyError as problem:
                logger.warning("the store can't be used just now", extra={"error": str(problem)})
                self._closed.wait(_RETRY_S)
        return None


def _join_all(threads: list[threading.Thread], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
