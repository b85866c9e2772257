"""Filtered lists of results, newest first, and the overview of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, intersect, literal_column, select

from app.schemas.history import GridCell, Overview, Period
from app.store.jobs import JobStore
from app.store.tables import jobs, label_key, labels
from kverify.results import UNFINISHED, Status
from ops.dtypes import EVERY

Labels = Sequence[ColumnElement[bool]]
"""Conditions, each of which some label must meet."""

_OVERVIEW_RESULTS = 2000
_MOST_PERIODS = 60
_PERIODS_S = (1, 10, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)


@dataclass(frozen=True)
class Filters:
    status: Sequence[Status] = ()
    op: str | None = None
    dtype: str | None = None
    case: str | None = None
    suite: str | None = None
    labels: Labels = ()
    replays: bool = True
    parts: bool = False


@dataclass(frozen=True)
class Listing:
    briefs: list[str]
    next: int | None
    revision: int


def label_filters(texts: Sequence[str], *, parts: bool = False) -> Labels:
    """From `name=value` or `name:value`, or `name` for any value. With `parts`, a lone word may be in a value too."""
    return [_label_filter(*each.partition("=" if "=" in each else ":"), parts=parts) for each in texts]


def _label_filter(name: str, joint: str, value: str, *, parts: bool) -> ColumnElement[bool]:
    named = matches(labels.c.name, name, parts=parts)
    if joint:
        return named & matches(labels.c.value, label_key(value), parts=parts)
    return named | matches(labels.c.value, name, parts=True) if parts else named


def matches(column: ColumnElement[str], text: str, *, parts: bool) -> ColumnElement[bool]:
    return column.icontains(text, autoescape=True) if parts else column == text


def newest(positions: Select[Any], wanted: Labels, limit: int, before: int | None = None) -> Select[Any]:
    """The last of these positions that have all the labels.

    Each side of the intersection reads an index in order, so SQLite merges them and stops at the limit.
    """
    sides = [positions, *(select(labels.c.position).where(each) for each in wanted)]
    if before is not None:
        sides = [side.where(side.selected_columns.position < before) for side in sides]
    matching = intersect(*sides) if wanted else sides[0]
    return select(matching.order_by(literal_column("position").desc()).limit(limit).subquery())


def _positions(filters: Filters) -> Select[Any]:
    query = select(jobs.c.position)
    if filters.op:
        query = query.where(matches(jobs.c.op, filters.op, parts=filters.parts))
    if filters.dtype:  # float16 is a part of bfloat16, but never means it
        query = query.where(matches(jobs.c.dtype, filters.dtype, parts=filters.parts and filters.dtype not in EVERY))
    if not filters.replays:
        query = query.where(jobs.c.replay_of.is_(None))
    equal = {"case_key": filters.case, "suite_id": filters.suite}
    if len(filters.status) == 1:
        equal["status"] = filters.status[0].value
    elif filters.status:
        # Written with IN, it would have SQLite sort every match.
        query = query.where(jobs.c.status.not_in([each.value for each in Status if each not in filters.status]))
    return query.where(*(jobs.c[column] == value for column, value in equal.items() if value))


def _changed(connection: Connection, positions: Select[Any], since: int) -> Select[Any]:
    # Adding 0 keeps SQLite to the index of revisions here, and to the order of positions after.
    oldest = connection.scalar(select(func.min(jobs.c.position + 0)).where(jobs.c.revision > since))
    return positions.where(jobs.c.position >= (oldest or since + 1), jobs.c.revision + 0 > since)


def page(store: JobStore, filters: Filters, limit: int, *, before: int | None, since: int | None) -> Listing:
    """With `since`, only the jobs that changed after that revision."""
    revision = store.revision()
    if since is not None and since >= revision:
        return Listing([], None, revision)
    with store.engine.connect() as connection:
        positions = _positions(filters) if since is None else _changed(connection, _positions(filters), since)
        chosen = jobs.c.position.in_(newest(positions, filters.labels, limit + 1, before))
        query = select(jobs.c.brief, jobs.c.position).where(chosen).order_by(jobs.c.position.desc())
        rows = connection.execute(query).all()
    following = rows[limit - 1].position if len(rows) > limit else None
    return Listing([row.brief for row in rows[:limit]], following, revision)


def overview(store: JobStore, filters: Filters) -> Overview:
    chosen = jobs.c.position.in_(newest(_positions(filters), filters.labels, _OVERVIEW_RESULTS))
    query = select(jobs.c.created_s, jobs.c.status, jobs.c.op, jobs.c.dtype, jobs.c.case_key).where(chosen)
    with store.engine.connect() as connection:
        rows = connection.execute(query.where(jobs.c.replay_of.is_(None)).order_by(jobs.c.position)).all()
    no_verdict = {*UNFINISHED, Status.CANCELLED}
    verdicts = [tuple(row) for row in rows if row[1] not in no_verdict]
    span_s = verdicts[-1][0] - verdicts[0][0] if verdicts else 0
    period_s = next((each for each in _PERIODS_S if span_s < each * (_MOST_PERIODS - 1)), _PERIODS_S[-1])
    periods: defaultdict[int, Counter[str]] = defaultdict(Counter)
    latest = {}
    for created_s, status, op, dtype, case in verdicts:
        periods[created_s - created_s % period_s][status] += 1
        latest[case] = op, dtype, status
    cells: defaultdict[tuple[str, str], Counter[Status]] = defaultdict(Counter)
    for op, dtype, status in latest.values():
        cells[op, dtype][status] += 1
    return Overview(
        verdicts=len(verdicts),
        period_s=period_s,
        periods=[
            Period(start=datetime.fromtimestamp(start, UTC), passed=counts[Status.PASSED], total=counts.total())
            for start, counts in sorted(periods.items())
        ],
        grid=[GridCell(op=op, dtype=dtype, counts=counts) for (op, dtype), counts in sorted(cells.items())],
    )
