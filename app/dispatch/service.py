"""A data directory with its store and its workers: all of the service except HTTP."""

import contextlib
import fcntl
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from alembic.util import CommandError
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from app.dispatch.dispatcher import Dispatcher, HeadStart, Ticket
from app.dispatch.pool import Pool
from app.dispatch.tickets import build_ticket, is_quick_to_plan, resumed, suite_tickets, ticket_for
from app.dispatch.worker_handle import WORKER_FORKS, StartError
from app.planning.admission import admit
from app.planning.plan import make_plan
from app.schemas.history import Place, SuiteBrief
from app.schemas.request import BuildRequest, VerifyRequest
from app.settings import Settings
from app.store import suites
from app.store.database import open_postgresql, open_sqlite
from app.store.jobs import Idempotency, JobStore
from app.suites.expansion import Fields, digest
from kverify.results import BuildResult
from ops import SpecError


class QueueFullError(RuntimeError):
    pass


class Service:
    """Submitting raises `SpecError` and `QueueFullError`. With a key that was used before, it gives that earlier id."""

    def __init__(self, store: JobStore, dispatcher: Dispatcher) -> None:
        self.store = store
        self.dispatcher = dispatcher

    @property
    def settings(self) -> Settings:
        return self.dispatcher.settings

    def build(self, request: BuildRequest) -> Future[BuildResult]:
        ticket = build_ticket(request, self.dispatcher)
        self._check_room(in_suite=False)
        self.dispatcher.build(ticket)
        return ticket.done

    @contextlib.contextmanager
    def head_start(self, request: VerifyRequest) -> Iterator[HeadStart | None]:
        """Around the `submit` of a short request with no key, so that a worker need not wait for the checks."""
        begun = self.dispatcher.head_start(request) if is_quick_to_plan(request) else None
        try:
            yield begun
        finally:
            if begun and not begun.ticket.done():
                begun.ticket.set_result(None)

    def submit(
        self,
        request: VerifyRequest,
        key: str | None = None,
        place: Place | None = None,
        head_start: HeadStart | None = None,
    ) -> str:
        def start(once: Idempotency | None) -> str:
            ticket = ticket_for(request, self.dispatcher, place, head_start=head_start)
            self._enqueue([ticket], None, once)
            return ticket.id

        return self._once(key, lambda: request.model_dump(exclude_defaults=True), start)

    def submit_suite(self, body: Fields, key: str | None = None) -> str:
        def start(once: Idempotency | None) -> str:
            suite, tickets = suite_tickets(body, self.dispatcher)
            self._enqueue(tickets, suite, once)
            return suite.id

        return self._once(key, lambda: ["suite", body], start)

    def cancel_suite(self, suite_id: str) -> None:
        self.dispatcher.cancel(suites.unfinished_jobs(self.store, suite_id))

    def _once(self, key: str | None, content: Callable[[], object], start: Callable[[Idempotency | None], str]) -> str:
        if key is None:
            return start(None)
        once = Idempotency(key, digest(json.dumps(content(), default=str)))
        if not (used := self.store.used(key)):
            try:
                return start(once)
            except IntegrityError:  # a retry overtook this call
                if not (used := self.store.used(key)):
                    raise
        earlier_digest, target = used
        if earlier_digest != once.digest:
            raise SpecError("Idempotency-Key", "was used with another request; give each request its own key")
        return target

    def _enqueue(self, tickets: Sequence[Ticket], suite: SuiteBrief | None, once: Idempotency | None) -> None:
        self._check_room(in_suite=suite is not None)
        self.dispatcher.submit(tickets, suite, once)

    def _check_room(self, *, in_suite: bool) -> None:
        # Counted apart, so that suites can't take the room of single jobs.
        counts = self.dispatcher.counts()
        if (counts.queued_in_suites if in_suite else counts.queued_alone) >= self.settings.max_queued:
            raise QueueFullError(f"{self.settings.max_queued:,} jobs are already queued")


@contextlib.contextmanager
def opened_store(settings: Settings, store_dir: Path | None = None, *, migrate: bool = True) -> Iterator[JobStore]:
    """Raises `StartError`. With a `store_dir`, only the build cache is kept in the data directory."""
    try:
        with _usable(settings.data_dir):
            if settings.database_url and not store_dir:
                store = _fleet_store(settings.database_url.get_secret_value(), settings, migrate=migrate)
            else:
                store = JobStore(open_sqlite((store_dir or settings.data_dir) / "kverify.db"))
        with contextlib.closing(store):
            yield store
    except DBAPIError as error:
        raise StartError(f"the database can't be used: {error.orig}") from None
    except CommandError as error:
        raise StartError(f"the database was made by a newer kverify; install that one ({error})") from None


def _fleet_store(url: str, settings: Settings, *, migrate: bool) -> JobStore:
    try:
        from app.dispatch.fleet.dispatcher import prepare
    except ImportError as error:
        raise StartError(f"a fleet needs {error.name or 'psycopg'}: install the `fleet` extra") from None
    try:
        store = JobStore(open_postgresql(url, settings.worker_timeout_s))
    except (ArgumentError, ValueError):  # not shown, since it may hold a password
        raise StartError("KVERIFY_DATABASE_URL: expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE") from None
    if migrate:
        prepare(store)
    return store


@contextlib.contextmanager
def running(settings: Settings, store_dir: Path | None = None) -> Iterator[Service]:
    """Raises `StartError`. With a `store_dir`, it is never part of a fleet."""
    with contextlib.ExitStack() as stack:
        if settings.database_url and not store_dir:
            store = stack.enter_context(opened_store(settings))
            from app.dispatch.fleet.dispatcher import FleetDispatcher

            fleet = FleetDispatcher(settings, store)
            fleet.start()
            stack.callback(fleet.stop)
            _load_planning(settings)
            yield Service(store, fleet)
            return
        store_dir = store_dir or settings.data_dir
        with _usable(settings.data_dir):
            try:
                fcntl.flock(stack.enter_context((store_dir / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StartError(f"another kverify is using {store_dir}; pass another --data-dir") from None
        WORKER_FORKS.server()  # it loads while this process does
        store = stack.enter_context(opened_store(settings, store_dir))
        _load_planning(settings)
        pool = Pool(settings, store)
        stack.callback(pool.stop)
        pool.start()
        pool.put(resumed(store.unfinished(), settings))
        yield Service(store, pool)


def _load_planning(settings: Settings) -> None:
    """So that the first caller does not wait for the catalogue. If no plan can be made here, a worker says why."""
    with contextlib.suppress(SpecError):
        make_plan(admit(VerifyRequest(op="bias_add", shape=[1, 1]), settings))


@contextlib.contextmanager
def _usable(data_dir: Path) -> Iterator[None]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StartError(f"the data directory can't be used: {error}") from None
