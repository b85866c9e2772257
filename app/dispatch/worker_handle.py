"""The service's side of one worker process."""

import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing import Pipe
from typing import cast

from app.sandbox.children import NUMPY_ENVIRONMENT, import_path, python_command
from app.schemas.request import BuildRequest, VerifyRequest
from app.schemas.result import BuildResult, Verdict
from app.settings import Settings

_SECRETS = ("KVERIFY_TOKEN", "KVERIFY_DATABASE_URL", "PGPASSWORD")


class StartError(RuntimeError):
    """The service can't start. The message says why."""


class WorkerLostError(RuntimeError):
    pass


class WorkerHandle:
    """The process dies with the thread that made this."""

    def __init__(self, settings: Settings) -> None:
        self._connection, theirs = Pipe()
        inherited = {name: value for name, value in os.environ.items() if name.upper() not in _SECRETS}
        with theirs:
            self._process = subprocess.Popen(
                [*python_command("app.worker.process"), str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={**inherited, **NUMPY_ENVIRONMENT, "PYTHONPATH": import_path()},
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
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
        return self._process.poll() is None

    def send(self, request: VerifyRequest) -> None:
        try:
            self._connection.send(request)
        except OSError as error:
            raise WorkerLostError from error

    def receive(self) -> tuple[Verdict, bytes | None]:
        try:
            verdict, reproducer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise WorkerLostError from error
        return verdict, reproducer

    def build(self, request: BuildRequest) -> BuildResult:
        self.send(request)
        return cast(BuildResult, self.receive()[0])

    def kill(self) -> None:
        """Its fork servers see it go, and end its kernels and compilers."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()


def ready_worker(settings: Settings, earlier: WorkerHandle | None = None) -> WorkerHandle:
    """The earlier one while it lives, else a new one. Raises `StartError`."""
    if earlier:
        if earlier.alive:
            return earlier
        earlier.close()
    worker = WorkerHandle(settings)
    worker.wait_until_ready()
    return worker


def start_workers(settings: Settings, serve: Callable[[WorkerHandle], None], threads: list[threading.Thread]) -> None:
    """Adds to `threads` one for each worker, which it serves. Raises `StartError` unless every worker comes up."""

    def run(started: Future[None]) -> None:
        try:
            worker = ready_worker(settings)
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        serve(worker)

    starts: list[Future[None]] = [Future() for _ in range(settings.workers)]
    for each in starts:
        threads.append(threading.Thread(target=run, args=[each], daemon=True))
        threads[-1].start()
    for each in starts:
        each.result()
