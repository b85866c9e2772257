"""Writing jobs and reading them one at a time. Results are kept as the JSON that callers get."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

from sqlalchemy import Connection, Engine, Select, bindparam, func, insert, or_, select, update

from app.schemas.history import Record, SuiteBrief
from app.schemas.report import NO_DETAILS, Details, Report
from app.schemas.request import VerifyRequest
from app.store.tables import (
    clock,
    documents,
    idempotency_keys,
    job_uploads,
    jobs,
    label_key,
    labels,
    reproducers,
    suites,
)
from kverify.results import UNFINISHED, Status

_TICK = update(clock).values(tick=clock.c.tick + bindparam("ticks")).returning(clock.c.tick)
_CHANGE = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), or_(*(jobs.c.status == each for each in UNFINISHED)))
    .values(attempts=jobs.c.attempts + bindparam("attempt"))
)
_REWRITE = update(documents).where(documents.c.job_id == bindparam("job"))
_UNFINISHED = (
    select(documents.c.result, suites.c.fail_fast)
    .select_from(jobs.join(documents).outerjoin(suites))
    .where(jobs.c.status.in_(UNFINISHED))
)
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


class StoredResult(NamedTuple):
    status: Status
    json: str


@dataclass
class Change:
    result: Record
    """Without its details."""
    details: Details = NO_DETAILS
    reproducer: bytes | None = None
    attempt: int = 0
    """What to add to the job's count of attempts."""

    @property
    def is_verdict(self) -> bool:
        return self.result.status not in UNFINISHED

    @cached_property
    def written(self) -> tuple[dict[str, object], str]:
        """Its columns and its document. A quick job's "running" is replaced before anyone asks for them."""
        result, brief = self.result, self.details.listed_with(self.result).model_dump_json()
        return {"status": result.status.value, "dtype": result.dtype, "brief": brief}, self.details.json_with(result)

    @property
    def stored(self) -> StoredResult:
        return StoredResult(self.result.status, self.written[1])


def marked(result: Record, status: Status) -> Record:
    return result.model_copy(update={"status": status, "summary": status.value})


def concluded(result: Record, report: Report, reproducer: bytes | None) -> Change:
    """Raises `ValueError` for a verdict that can't be written out, so that it fails alone and not with its batch."""
    change = Change(report.outline(result, has_reproducer=reproducer is not None), report.details, reproducer)
    _ = change.written
    return change


def unfinished_among(connection: Connection, ids: Sequence[str]) -> list[tuple[Record, bool]]:
    """Each with whether its suite fails fast."""
    rows = connection.execute(_UNFINISHED.where(jobs.c.id.in_(ids)))
    return [(Record.model_validate_json(result), bool(fast)) for result, fast in rows]


class JobStore:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # SQLite makes a second writer sleep and retry, which is slower than queueing here.
        self._writer = threading.Lock()

    @contextmanager
    def writing(self, ticks: int = 1, within: Connection | None = None) -> Iterator[tuple[Connection, int]]:
        """A transaction, or the rest of the given one, with the revision that it makes. Other writers wait for it."""
        with (
            nullcontext() if within else self._writer,
            nullcontext(within) if within else self.engine.begin() as connection,
        ):
            yield connection, connection.execute(_TICK, {"ticks": ticks}).scalar_one()

    def add(
        self,
        new: Sequence[StoredJob],
        suite: SuiteBrief | None = None,
        once: Idempotency | None = None,
        within: Connection | None = None,
    ) -> None:
        """All or nothing. Raises `IntegrityError` if the key has been used."""
        states = [Change(job.result) for job in new]
        rows = [_fixed_columns(each.result) | each.written[0] | {"attempts": 0} for each in states]
        texts = [
            {
                "job_id": job.result.id,
                "result": state.written[1],
                "request": job.request.model_dump_json(exclude_defaults=True),
            }
            for job, state in zip(new, states, strict=True)
        ]
        owners: list[Record | SuiteBrief] = [*(job.result for job in new), *([suite] if suite else [])]
        with self.writing(len(owners), within) as (connection, tick):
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
                {"position": at, "name": name, "value": label_key(value)}
                for at, owner in enumerate(owners, first)
                for name, value in owner.labels.items()
            ]:
                connection.execute(insert(labels), labelled)
            if uploads := [
                {"job_id": job.result.id, "upload": upload} for job in new for upload in set(job.request.upload_ids)
            ]:
                connection.execute(insert(job_uploads), uploads)

    def change(self, changes: Sequence[Change], within: Connection | None = None) -> list[Change]:
        """At most one change a job. Gives those made: a verdict is final, so a finished job stays as it is."""
        with self.writing(within=within) as (connection, tick):
            live = [(each.result.id, each) for each in changes]
            rows = [each.written[0] | {"job": job, "attempt": each.attempt, "revision": tick} for job, each in live]
            if rows and connection.execute(_CHANGE, rows).rowcount != len(rows):
                made = set(connection.scalars(select(jobs.c.id).where(jobs.c.revision == tick)))
                live = [(job, each) for job, each in live if job in made]
            if live:
                connection.execute(_REWRITE, [{"job": job, "result": each.written[1]} for job, each in live])
            if archives := [{"job_id": job, "archive": each.reproducer} for job, each in live if each.reproducer]:
                connection.execute(insert(reproducers), archives)
            return [each for _, each in live]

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

    def count_by_status(self) -> dict[str, int]:
        with self.engine.connect() as connection:
            rows = connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status))
            return {status: count for status, count in rows}  # noqa: C416

    def finished(self, ids: Sequence[str]) -> dict[str, StoredResult]:
        query = select(jobs.c.id, jobs.c.status, documents.c.result).join(documents)
        with self.engine.connect() as connection:
            rows = connection.execute(query.where(jobs.c.id.in_(ids), jobs.c.status.not_in(UNFINISHED))).all()
        return {job: StoredResult(Status(status), result) for job, status, result in rows}

    def unfinished(self) -> list[StoredJob]:
        """Oldest first."""
        query = _UNFINISHED.add_columns(documents.c.request, jobs.c.attempts).order_by(jobs.c.position)
        with self.engine.connect() as connection:
            rows = connection.execute(query).all()
        return [
            StoredJob(VerifyRequest.stored(request), Record.model_validate_json(result), tries, bool(fast))
            for result, fast, request, tries in rows
        ]

    def close(self) -> None:
        self.engine.dispose()


def _fixed_columns(result: Record) -> dict[str, object]:
    return {
        "id": result.id,
        "created_s": int(result.created_at.timestamp()),
        "op": result.op,
        "case_key": result.case,
        "suite_id": result.suite,
        "replay_of": result.replay_of,
    }
