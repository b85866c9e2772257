"""Writing jobs and reading them one at a time. Results are kept as the JSON that callers get."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection, Engine, Select, bindparam, insert, select, update

from app.schemas.history import Record, SuiteBrief
from app.schemas.request import VerifyRequest
from app.schemas.result import UNFINISHED
from app.store.tables import clock, documents, idempotency_keys, jobs, labels, reproducers, suites

_TICK = update(clock).values(tick=clock.c.tick + bindparam("ticks")).returning(clock.c.tick)
_STATUSES = select(jobs.c.id, jobs.c.status).where(jobs.c.id.in_(bindparam("jobs", expanding=True)))
_CHANGE = update(jobs).where(jobs.c.id == bindparam("job")).values(attempts=jobs.c.attempts + bindparam("attempt"))
_REWRITE = update(documents).where(documents.c.job_id == bindparam("job"))
_ADD_JOBS, _ADD_DOCUMENTS = insert(jobs), insert(documents)


class Idempotency(NamedTuple):
    key: str
    digest: str
    """Of what was posted with the key."""


@dataclass
class StoredJob:
    request: VerifyRequest
    result: Record
    attempts: int = 0
    fail_fast: bool = False


@dataclass
class Change:
    result: Record
    reproducer: bytes | None = None
    attempt: int = 0
    """What to add to the job's count of attempts."""

    def __post_init__(self) -> None:
        """Written out here, so that a result which can't be fails alone and not with its whole batch."""
        self.columns = _changing_columns(self.result)
        self.document = self.result.model_dump_json()


class JobStore:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # SQLite makes a second writer sleep and retry, which is slower than queueing here.
        self._writer = threading.Lock()

    @contextmanager
    def _writing(self, ticks: int = 1) -> Iterator[tuple[Connection, int]]:
        with self._writer, self.engine.begin() as connection:
            yield connection, connection.execute(_TICK, {"ticks": ticks}).scalar_one()

    def add(self, new: Sequence[StoredJob], suite: SuiteBrief | None = None, once: Idempotency | None = None) -> None:
        """All or nothing. Raises `IntegrityError` if the idempotency key has been used."""
        rows = [_fixed_columns(job.result) | _changing_columns(job.result) for job in new]
        texts = [
            {
                "job_id": job.result.id,
                "result": job.result.model_dump_json(),
                "request": job.request.model_dump_json(exclude_defaults=True),
            }
            for job in new
        ]
        owners: list[Record | SuiteBrief] = [*(job.result for job in new), *([suite] if suite else [])]
        with self._writing(len(owners)) as (connection, tick):
            first = tick - len(owners) + 1
            if once:
                connection.execute(insert(idempotency_keys), once._asdict() | {"target": owners[-1].id})
            if suite:
                row = {"id": suite.id, "position": tick, "name": suite.name, "fail_fast": new[0].fail_fast}
                connection.execute(insert(suites), row | {"brief": suite.model_dump_json()})
            connection.execute(
                _ADD_JOBS, [row | {"position": at, "revision": tick} for at, row in enumerate(rows, first)]
            )
            connection.execute(_ADD_DOCUMENTS, texts)
            if labelled := [
                {"position": at, "name": name, "value": value}
                for at, owner in enumerate(owners, first)
                for name, value in owner.labels.items()
            ]:
                connection.execute(insert(labels), labelled)

    def change(self, changes: Sequence[Change]) -> None:
        """In one transaction, at most one change a job. A verdict is final: a finished job stays as it is."""
        with self._writing() as (connection, tick):
            statuses = connection.execute(_STATUSES, {"jobs": [each.result.id for each in changes]})
            unfinished = {job for job, status in statuses if status in UNFINISHED}
            live = {each.result.id: each for each in changes if each.result.id in unfinished}.items()
            if not live:
                return
            connection.execute(
                _CHANGE,
                [each.columns | {"job": job, "attempt": each.attempt, "revision": tick} for job, each in live],
            )
            connection.execute(_REWRITE, [{"job": job, "result": each.document} for job, each in live])
            if archives := [{"job_id": job, "archive": each.reproducer} for job, each in live if each.reproducer]:
                connection.execute(insert(reproducers), archives)

    def used(self, key: str) -> tuple[str, str] | None:
        """The digest of what was posted with an idempotency key, and the id that it got."""
        with self.engine.connect() as connection:
            row = connection.execute(select(idempotency_keys).where(idempotency_keys.c.key == key)).first()
        return (row.digest, row.target) if row else None

    def result_json(self, job_id: str) -> str | None:
        return cast(str | None, self._one(select(documents.c.result).where(documents.c.job_id == job_id)))

    def request_json(self, job_id: str) -> str | None:
        return cast(str | None, self._one(select(documents.c.request).where(documents.c.job_id == job_id)))

    def reproducer(self, job_id: str) -> bytes | None:
        return cast(bytes | None, self._one(select(reproducers.c.archive).where(reproducers.c.job_id == job_id)))

    def revision(self) -> int:
        return cast(int, self._one(select(clock.c.tick)))

    def _one(self, query: Select[Any]) -> object:
        with self.engine.connect() as connection:
            return connection.scalar(query)

    def unfinished(self) -> list[StoredJob]:
        """Oldest first."""
        query = (
            select(documents.c.request, documents.c.result, jobs.c.attempts, suites.c.fail_fast)
            .select_from(jobs.join(documents).outerjoin(suites))
            .where(jobs.c.status.in_(UNFINISHED))
        )
        with self.engine.connect() as connection:
            rows = connection.execute(query.order_by(jobs.c.position)).all()
        return [
            StoredJob(VerifyRequest.model_validate_json(request), Record.model_validate_json(result), tries, bool(fast))
            for request, result, tries, fast in rows
        ]

    def close(self) -> None:
        self.engine.dispose()


def _fixed_columns(result: Record) -> dict[str, object]:
    return {
        "id": result.id,
        "created_s": int(result.created_at.timestamp()),
        "op": result.op,
        "dtype": result.dtype,
        "case_key": result.case,
        "suite_id": result.suite,
        "attempts": 0,
    }


def _changing_columns(result: Record) -> dict[str, object]:
    return {"status": result.status.value, "brief": result.listed().model_dump_json()}
