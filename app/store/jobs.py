"""Reading and writing jobs. Results are kept as the JSON that callers get."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from sqlalchemy import Connection, Engine, Select, bindparam, insert, select, update

from app.schemas.request import VerifyRequest
from app.schemas.result import UNFINISHED, Brief, Result, Status
from app.store.tables import clock, jobs, labels, reproducers

_BRIEF_FIELDS = {*Brief.model_fields, *Brief.model_computed_fields}
_TICK = update(clock).values(tick=clock.c.tick + 1).returning(clock.c.tick)
_ADD = insert(jobs)
# A verdict is final: whoever comes second, be it a cancellation or a worker, changes nothing.
_CHANGE = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), (jobs.c.status == Status.QUEUED) | (jobs.c.status == Status.RUNNING))
    .values(attempts=jobs.c.attempts + bindparam("attempt"))
)


@dataclass(frozen=True)
class Filters:
    status: Sequence[Status] = ()
    op: str | None = None
    labels: Sequence[tuple[str, str | None]] = ()
    """Names, each with the value that it must have, if any."""


@dataclass(frozen=True)
class Listing:
    briefs: list[str]
    next: int | None
    revision: int


class JobStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # SQLite makes a second writer sleep and retry, which is slower than queueing here.
        self._writer = threading.Lock()

    @contextmanager
    def _writing(self) -> Iterator[tuple[Connection, int]]:
        with self._writer, self._engine.begin() as connection:
            yield connection, connection.execute(_TICK).scalar_one()

    def add(self, request: VerifyRequest, result: Result) -> None:
        row = {
            "id": result.id,
            "op": result.op,
            "attempts": 0,
            "request": request.model_dump_json(exclude_defaults=True),
        }
        with self._writing() as (connection, tick):
            connection.execute(_ADD, row | _columns(result, tick) | {"position": tick})
            if result.labels:
                rows = [{"job_id": result.id, "name": name, "value": value} for name, value in result.labels.items()]
                connection.execute(insert(labels), rows)

    def change(self, result: Result, reproducer: bytes | None = None, *, attempt: int = 0) -> bool:
        """Replace an unfinished job's result, and add to its count of attempts. False if it has already finished."""
        with self._writing() as (connection, tick):
            changed = connection.execute(
                _CHANGE, _columns(result, tick) | {"job": result.id, "attempt": attempt}
            ).rowcount
            if changed and reproducer:
                connection.execute(insert(reproducers), {"job_id": result.id, "archive": reproducer})
        return bool(changed)

    def result_json(self, job_id: str) -> str | None:
        return cast(str | None, self._one(select(jobs.c.result).where(jobs.c.id == job_id)))

    def request_json(self, job_id: str) -> str | None:
        return cast(str | None, self._one(select(jobs.c.request).where(jobs.c.id == job_id)))

    def reproducer(self, job_id: str) -> bytes | None:
        return cast(bytes | None, self._one(select(reproducers.c.archive).where(reproducers.c.job_id == job_id)))

    def _one(self, query: Select[Any]) -> object:
        with self._engine.connect() as connection:
            return connection.scalar(query)

    def unfinished(self) -> list[tuple[VerifyRequest, Result, int]]:
        """Oldest first, each with the number of times that it has been started."""
        query = select(jobs.c.request, jobs.c.result, jobs.c.attempts).where(jobs.c.status.in_(UNFINISHED))
        with self._engine.connect() as connection:
            rows = connection.execute(query.order_by(jobs.c.position)).all()
        return [
            (VerifyRequest.model_validate_json(request), Result.model_validate_json(result), attempts)
            for request, result, attempts in rows
        ]

    def revision(self) -> int:
        return cast(int, self._one(select(clock.c.tick)))

    def page(self, filters: Filters, limit: int, *, before: int | None, since: int | None) -> Listing:
        """Newest first. With `since`, only the jobs that changed after that revision."""
        revision = self.revision()
        query = select(jobs.c.brief, jobs.c.position).order_by(jobs.c.position.desc()).limit(limit + 1)
        if filters.status:
            query = query.where(jobs.c.status.in_(filters.status))
        if filters.op:
            query = query.where(jobs.c.op == filters.op)
        for name, value in filters.labels:
            labelled = select(labels.c.job_id).where(labels.c.name == name)
            query = query.where(jobs.c.id.in_(labelled if value is None else labelled.where(labels.c.value == value)))
        if before is not None:
            query = query.where(jobs.c.position < before)
        if since is not None:
            # As a subquery, or SQLite walks the whole table in order of position.
            query = query.where(jobs.c.id.in_(select(jobs.c.id).where(jobs.c.revision > since).correlate(None)))
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
        return Listing(
            [row.brief for row in rows[:limit]], rows[limit - 1].position if len(rows) > limit else None, revision
        )

    def close(self) -> None:
        self._engine.dispose()


def _columns(result: Result, tick: int) -> dict[str, object]:
    return {
        "revision": tick,
        "status": result.status.value,
        "brief": result.model_dump_json(include=_BRIEF_FIELDS),
        "result": result.model_dump_json(),
    }
