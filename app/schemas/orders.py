"""What the service and a worker process send each other, beside verdicts."""

import math
from typing import NamedTuple

from app.schemas.request import Request


class Order(NamedTuple):
    request: Request
    job_id: str | None = None
    reserved_bytes: float = math.inf
    """The memory that was set aside for this job."""
    builds_only: bool = False


class MoreMemoryNeeded(Exception):
    """A job has to wait for room: its own reference's outputs make it much larger, or it began before it was sized."""

    def __init__(self, memory_bytes: int) -> None:
        super().__init__(memory_bytes)
        self.memory_bytes = memory_bytes
