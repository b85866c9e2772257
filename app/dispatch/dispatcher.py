"""What the service asks of whatever runs its jobs."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from app.schemas.history import SuiteBrief
from app.schemas.orders import Order
from app.schemas.report import Report
from app.schemas.request import Request, VerifyRequest
from app.schemas.workers import Host
from app.settings import Settings
from app.store.jobs import Idempotency, StoredJob, StoredResult
from kverify.results import BuildResult, Status

CANCELLED = Report(Status.CANCELLED, "cancelled before a verdict")
FAILED_FAST = Report(Status.CANCELLED, "not run, since another case failed (fail-fast)")


class UnavailableError(RuntimeError):
    """There is no answer for now. With a `job_id`, that job is stored and will still run."""

    def __init__(self, why: str, job_id: str | None = None) -> None:
        super().__init__(f"{why}; job {job_id} is stored, and runs as soon as it can" if job_id else why)
        self.job_id = job_id


class StoppingError(UnavailableError):
    def __init__(self, job_id: str | None = None) -> None:
        super().__init__("the service is stopping", job_id)


def promised() -> Future[Any]:
    """A future that a caller who hangs up can't cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


@dataclass(eq=False)
class HeadStart:
    """A job that a worker has begun while the service still checks it."""

    order: Order
    memory_bytes: int
    ticket: "Future[Ticket | None]" = field(default_factory=promised)
    """None if the job is refused."""


@dataclass(eq=False)
class Ticket:
    job: StoredJob
    memory_bytes: int = 0
    build: Hashable = None
    """Equal for jobs that can share a build."""
    queue_name: str = ""
    head_start: HeadStart | None = None
    built_ahead: "BuildTicket | None" = None
    done: Future[StoredResult] = field(default_factory=promised)
    """Set once the verdict is stored."""

    @property
    def id(self) -> str:
        return self.job.result.id

    @property
    def suite(self) -> str | None:
        return self.job.result.suite


@dataclass(eq=False)
class BuildTicket:
    request: Request
    """For one to verify, the build only fills the cache."""
    queue_name: str = ""
    memory_bytes: int = 0
    done: Future[BuildResult] = field(default_factory=promised)


class Counts(NamedTuple):
    queued_alone: int
    queued_in_suites: int
    running: int
    workers: int

    @property
    def queued(self) -> int:
        return self.queued_alone + self.queued_in_suites


class Dispatcher(Protocol):
    settings: Settings
    """What requests are planned with, so that they are checked against what the workers have."""
    stopping: bool

    def fetch(self, request: Request) -> None:
        """Bring the uploads and the kernel that a request names to this machine, if another has them."""

    def head_start(self, request: VerifyRequest) -> HeadStart | None:
        """Begin a short request at once, if nothing else is going on. It does not block.

        The caller has to submit a ticket that names the result, or else to set the result's `ticket` to None.
        """

    def build_ahead(self, request: VerifyRequest) -> BuildTicket | None:
        """Begin a case's build while its suite is checked, if nothing else is going on. It does not block."""

    def submit(self, tickets: Sequence[Ticket], suite: SuiteBrief | None, once: Idempotency | None) -> None:
        """Store jobs and run them. No suite holds up single jobs."""

    def build(self, ticket: BuildTicket) -> None: ...

    def watch(self, job_id: str) -> Future[StoredResult] | None:
        """None if the job has finished or is not known here: then ask the store. It does not block."""

    def cancel(self, job_ids: Sequence[str]) -> None:
        """Returns once the store says so. A finished job keeps its verdict."""

    def counts(self) -> Counts:
        """It does not block."""

    @property
    def is_whole(self) -> bool:
        """False once a thread that jobs depend on has ended."""

    def hosts(self) -> list[Host]: ...

    def stop(self) -> None:
        """Whoever still watches a job gets `StoppingError`."""
