"""Reading suites. A suite's state is counted from its jobs, so the two can't disagree."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select

from app.schemas.history import SuiteBrief, SuitePage
from app.store.jobs import JobStore
from app.store.listings import Labels, newest
from app.store.tables import jobs, suites
from kverify.results import UNFINISHED, Status


def _briefs(store: JobStore, chosen: ColumnElement[bool]) -> dict[int, SuiteBrief]:
    """By position, newest first."""
    with store.engine.connect() as connection:
        rows = connection.execute(select(suites).where(chosen).order_by(suites.c.position.desc())).all()
        by_id = {row.id: SuiteBrief.model_validate_json(row.brief).model_copy(update={"counts": {}}) for row in rows}
        counted = select(jobs.c.suite_id, jobs.c.status, func.count()).where(jobs.c.suite_id.in_(by_id))
        for suite_id, status, count in connection.execute(counted.group_by(jobs.c.suite_id, jobs.c.status)):
            by_id[suite_id].counts[Status(status)] = count
    return {row.position: by_id[row.id] for row in rows}


def page(store: JobStore, name: str | None, labels: Labels, limit: int, before: int | None) -> SuitePage:
    positions = select(suites.c.position).where(*([suites.c.name == name] if name else []))
    found = _briefs(store, suites.c.position.in_(newest(positions, labels, limit + 1, before)))
    following = str(list(found)[limit - 1]) if len(found) > limit else None
    return SuitePage(items=list(found.values())[:limit], next=following)


def run_json(store: JobStore, suite_id: str, since: int = 0) -> str | None:
    """A `SuiteRun`, with the cases that changed after `since`."""
    # In this order: whoever is told that it has finished gets every verdict, and `revision` skips none.
    revision = store.revision()
    brief = next(iter(_briefs(store, suites.c.id == suite_id).values()), None)
    if brief is None:
        return None
    query = select(jobs.c.position, jobs.c.brief).where(jobs.c.suite_id == suite_id, jobs.c.revision + 0 > since)
    with store.engine.connect() as connection:
        cases = ",".join(text for _, text in sorted(map(tuple, connection.execute(query))))
    return f'{brief.model_dump_json()[:-1]},"revision":{revision},"cases":[{cases}]}}'


def unfinished_jobs(store: JobStore, suite_id: str, statuses: Sequence[Status] = UNFINISHED) -> Sequence[str]:
    query = select(jobs.c.id).where(jobs.c.suite_id == suite_id, jobs.c.status.in_(statuses))
    with store.engine.connect() as connection:
        return connection.scalars(query.order_by(jobs.c.position)).all()


def earlier_run(store: JobStore, suite_id: str, labels: Labels) -> str | None:
    """The latest finished run before this one that has its name and these labels."""
    with store.engine.connect() as connection:
        own = connection.execute(select(suites.c.name, suites.c.position).where(suites.c.id == suite_id)).one()
        unfinished = select(jobs.c.id).where(jobs.c.suite_id == suites.c.id, jobs.c.status.in_(UNFINISHED)).exists()
        positions = select(suites.c.position).where(suites.c.name == own.name, ~unfinished)
        found: str | None = connection.scalar(
            select(suites.c.id).where(suites.c.position.in_(newest(positions, labels, 1, own.position)))
        )
    return found
