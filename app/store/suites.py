"""Reading suites. A suite's state is counted from its jobs, so the two can't disagree."""

import json
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Select, case, func, select

from app.schemas.history import Bases, SuiteBrief, SuitePage
from app.store.jobs import JobStore
from app.store.listings import Labels, label_filters, matches, newest
from app.store.tables import jobs, suites
from kverify.results import UNFINISHED, Status

_MAIN_BRANCHES = ("main", "master", "origin/main", "origin/master")
_MOST_BASES = 50


def _briefs(store: JobStore, chosen: ColumnElement[bool]) -> dict[int, SuiteBrief]:
    """By position, newest first."""
    with store.engine.connect() as connection:
        rows = connection.execute(select(suites).where(chosen).order_by(suites.c.position.desc())).all()
        by_id = {row.id: SuiteBrief.model_validate_json(row.brief).model_copy(update={"counts": {}}) for row in rows}
        counted = select(jobs.c.suite_id, jobs.c.status, func.count()).where(jobs.c.suite_id.in_(by_id))
        for suite_id, status, count in connection.execute(counted.group_by(jobs.c.suite_id, jobs.c.status)):
            by_id[suite_id].counts[Status(status)] = count
        for brief in by_id.values():
            if brief.xfail:
                _count_expected_failures(connection, brief)
    return {row.position: by_id[row.id] for row in rows}


def _count_expected_failures(connection: Connection, suite: SuiteBrief) -> None:
    """Both counts come from one query, so that no verdict falls between them."""
    # A label may have that name too.
    marked = case((jobs.c.brief.contains('"xfail":"'), jobs.c.brief))
    rows = connection.execute(select(jobs.c.status, marked).where(jobs.c.suite_id == suite.id)).all()
    suite.counts = Counter(Status(status) for status, _ in rows)
    suite.xfail = Counter(Status(status) for status, brief in rows if brief and json.loads(brief).get("xfail"))


def page(
    store: JobStore, name: str | None, labels: Labels, limit: int, before: int | None, *, parts: bool = False
) -> SuitePage:
    positions = select(suites.c.position).where(*([matches(suites.c.name, name, parts=parts)] if name else []))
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


def _earlier(suite_id: str) -> Select[int]:
    """The positions of the runs before this one that have its name."""
    own = suites.alias()
    joined = suites.join(own, (suites.c.name == own.c.name) & (suites.c.position < own.c.position))
    return select(suites.c.position.label("position")).select_from(joined).where(own.c.id == suite_id)


def earlier_run(store: JobStore, suite_id: str, labels: Labels) -> str | None:
    """The latest one with these labels that is complete: none of its cases is cancelled, or still to run."""
    gaps = select(jobs.c.id).where(jobs.c.suite_id == suites.c.id, jobs.c.status.in_([*UNFINISHED, Status.CANCELLED]))
    latest = newest(_earlier(suite_id).where(~gaps.exists()), labels, 1)
    with store.engine.connect() as connection:
        found: str | None = connection.scalar(select(suites.c.id).where(suites.c.position.in_(latest)))
    return found


def bases(store: JobStore, suite_id: str) -> Bases:
    """The latest earlier runs, and the main branch's however old it is."""
    choices = [*(label_filters([f"branch={each}"]) for each in _MAIN_BRANCHES), []]
    default = next(filter(None, (earlier_run(store, suite_id, labels) for labels in choices)), None)
    latest = suites.c.position.in_(newest(_earlier(suite_id), [], _MOST_BASES))
    return Bases(items=list(_briefs(store, latest | (suites.c.id == default)).values()), default=default)
