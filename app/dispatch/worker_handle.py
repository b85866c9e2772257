"""The service's side of one worker process."""

import contextlib
import os
import threading
from multiprocessing import Pipe

from app.caches.reference_cache import remove_ended_runs
from app.sandbox.children import NUMPY_ENVIRONMENT, ForkServer, SandboxError, import_path
from app.sandbox.process_handle import ProcessHandle
from app.schemas.orders import MoreMemoryNeeded, Order
from app.schemas.report import Report
from app.settings import Settings
from kverify.errors import ServiceError
from kverify.results import BuildResult

_SECRETS = ("KVERIFY_TOKEN", "KVERIFY_DATABASE_URL", "PGPASSWORD")


class StartError(ServiceError):
    """The service can't start. The message says why."""


class WorkerLostError(RuntimeError):
    pass


class _WorkerForks:
    """Workers are forked from one process that has loaded all they need, so they share its memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: ForkServer | None = None

    def server(self) -> ForkServer:
        with self._lock:
            if self._server is None or not self._server.alive:
                self._server = ForkServer(_environment(), ["app.worker.warm_up"], trusted=True)
            return self._server


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name.upper() not in _SECRETS}
    return {**inherited, **NUMPY_ENVIRONMENT, "PYTHONPATH": import_path()}


WORKER_FORKS = _WorkerForks()


class WorkerHandle:
    """The process dies with this one. Raises `StartError`."""

    def __init__(self, settings: Settings) -> None:
        self._cache_dir = settings.reference_cache_dir
        self._server = WORKER_FORKS.server()
        self._connection, theirs = Pipe()
        with theirs:
            try:
                self._pid = self._server.ask("fork", ("app.worker.main", None, (), None), [1, 2, theirs.fileno()])
            except SandboxError:
                raise StartError("a worker ended as it started") from None
        self._process: ProcessHandle | None = ProcessHandle(self._pid)
        self._closing = threading.Lock()
        self._connection.send(settings.model_copy(update={"token": None, "database_url": None}))

    def wait_until_ready(self) -> None:
        try:
            problem = self._connection.recv()
        except (EOFError, OSError):
            problem = "a worker ended as it started"
        if problem:
            self.close()
            raise StartError(problem)

    @property
    def alive(self) -> bool:
        with self._closing:
            return self._process is not None and self._process.alive

    def send(self, order: Order) -> None:
        try:
            self._connection.send(order)
        except OSError as error:
            raise WorkerLostError from error

    def receive(self) -> tuple[Report | BuildResult, bytes | None]:
        """Raises `WorkerLostError` and `MoreMemoryNeeded`."""
        try:
            answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise WorkerLostError from error
        if isinstance(answer, MoreMemoryNeeded):
            raise answer
        verdict, reproducer = answer
        return verdict, reproducer

    def kill(self) -> None:
        """Its fork servers see it go, and end its kernels and compilers."""
        with self._closing:
            if self._process is not None:
                self._process.kill()

    def close(self) -> None:
        with self._closing:
            if self._process is not None:
                with contextlib.suppress(SandboxError):  # then its workers have ended with it
                    self._server.ask("end", (self._pid, False))
                self._process.close()
                self._process = None
        self._connection.close()
        remove_ended_runs(self._cache_dir)
