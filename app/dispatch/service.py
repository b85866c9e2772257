"""A data directory with its store and its workers: all of the service except HTTP."""

import contextlib
import fcntl
from collections.abc import Iterator

from app.dispatch.pool import Pool, Ticket
from app.dispatch.worker_handle import StartError
from app.planning.plan import make_plan
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.store.database import open_sqlite
from app.store.jobs import JobStore
from ops import SpecError


class QueueFullError(RuntimeError):
    pass


class Service:
    def __init__(self, settings: Settings, store: JobStore, pool: Pool) -> None:
        self.settings = settings
        self.store = store
        self.pool = pool

    def submit(self, request: VerifyRequest) -> Ticket:
        """Check a request, store it and queue it. Raises `SpecError` and `QueueFullError`."""
        plan = make_plan(request, self.settings)
        if self.pool.counts()[0] >= self.settings.max_queued:
            raise QueueFullError(f"{self.settings.max_queued:,} jobs are already queued")
        result = plan.queued_result()
        ticket = Ticket(request.model_copy(update={"seed": plan.seed}), result, plan.case.nbytes)
        self.store.add(ticket.request, result)
        self.pool.put(ticket)
        return ticket

    def resume(self) -> None:
        for request, result, attempts in self.store.unfinished():
            try:
                tensor_bytes = make_plan(request, self.settings).case.nbytes
            except SpecError:  # under new settings; its worker will say so
                tensor_bytes = 0
            self.pool.put(Ticket(request, result, tensor_bytes, attempts))


@contextlib.contextmanager
def running(settings: Settings) -> Iterator[Service]:
    """Raises `StartError`."""
    with contextlib.ExitStack() as stack:
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((settings.data_dir / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(f"another kverify is using {settings.data_dir}; pass another --data-dir") from None
        except OSError as error:
            raise StartError(f"the data directory can't be used: {error}") from None
        store = stack.enter_context(contextlib.closing(JobStore(open_sqlite(settings.data_dir / "kverify.db"))))
        pool = Pool(settings, store)
        stack.callback(pool.stop)
        pool.start()
        service = Service(settings, store, pool)
        service.resume()
        yield service
