"""What the service asks of whatever runs its jobs."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from app.schemas.history import Record
from app.store.jobs import StoredJob


class StoppingError(RuntimeError):
    """The service stopped first. The job is stored, and runs after the next start."""


@dataclass(eq=False)
class Ticket:
    job: StoredJob
    tensor_bytes: int = 0
    build: Hashable = None
    """Equal for jobs that can share a build."""
    done: Future[Record] = field(default_factory=Future)
    """Set once the verdict is stored."""

    @property
    def id(self) -> str:
        return self.job.result.id

    @property
    def suite(self) -> str | None:
        return self.job.result.suite


class Counts(NamedTuple):
    queued_alone: int
    queued_in_suites: int
    running: int


class Dispatcher(Protocol):
    def put(self, tickets: Sequence[Ticket]) -> None:
        """Run jobs that are already stored. Suites take turns with each other and with single jobs."""

    def watch(self, job_id: str) -> Future[Record] | None:
        """None if the job has finished or is not known here: then ask the store."""

    def cancel(self, job_ids: Sequence[str]) -> None:
        """Returns once the store says so. A finished job keeps its verdict."""

    def counts(self) -> Counts: ...

    def stop(self) -> None:
        """Whoever still watches a job gets `StoppingError`."""
