"""Deleting what is old. Nothing else in the service deletes a result."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Table, and_, delete, func, literal, or_, select

from app.settings import Settings
from app.store.jobs import JobStore
from app.store.tables import builds, files, idempotency_keys, job_uploads, jobs, labels, suites
from kverify.results import UNFINISHED

# Each batch is a transaction, so that a running service is not held up for long.
_BATCH = 500


def prune(store: JobStore, settings: Settings, before_s: int, *, dry_run: bool = False) -> Counter[str]:
    """How many of each kind went. Unfinished jobs stay, with their suites and uploads; a suite goes whole."""
    young = or_(jobs.c.created_s >= before_s, jobs.c.status.in_(UNFINISHED))
    live_suites = select(jobs.c.suite_id).where(young, jobs.c.suite_id.is_not(None)).correlate(None)
    old_suites = suites.c.id.not_in(live_suites)
    old_jobs = and_(~young, or_(jobs.c.suite_id.is_(None), jobs.c.suite_id.not_in(live_suites)))
    needed = select(job_uploads.c.upload).join(jobs).where(~old_jobs)
    stored = select(literal(f"{settings.uploads_dir.name}/") + job_uploads.c.upload).join(jobs).where(~old_jobs)
    old_files = and_(files.c.used_s < before_s, files.c.key.not_in(stored))
    old_keys = or_(
        idempotency_keys.c.target.in_(select(jobs.c.id).where(old_jobs)),
        idempotency_keys.c.target.in_(select(suites.c.id).where(old_suites)),
    )
    gone: Counter[str] = Counter()
    for kind, table, old in (
        ("idempotency keys", idempotency_keys, old_keys),
        ("results", jobs, old_jobs),
        ("suites", suites, old_suites),
        ("files in the database", files, old_files),
        ("unclaimed builds", builds, and_(builds.c.created_s < before_s, builds.c.result.is_not(None))),
    ):
        gone[kind] = _prune_rows(store, table, old, dry_run)
    with store.engine.connect() as connection:
        kept = set(connection.scalars(needed))
    for kind, folder in (("uploads", settings.uploads_dir), ("kernel ids", settings.kernels_dir)):
        gone[kind] = 0
        for path in _unused(folder, before_s):
            if path.name not in kept:
                gone[kind] += 1
                if not dry_run:
                    path.unlink(missing_ok=True)
    return gone


def _prune_rows(store: JobStore, table: Table, old: ColumnElement[bool], dry_run: bool) -> int:
    (key,) = table.primary_key
    with store.engine.connect() as connection:
        if dry_run:
            return connection.execute(select(func.count()).select_from(table).where(old)).scalar_one()
        # A suite's cases go together, or an interrupted prune could leave only those that passed.
        whole = func.coalesce(jobs.c.suite_id, key) if table is jobs else key
        doomed = connection.execute(select(whole, key).where(old).order_by(whole)).all()
    for batch in _batches(doomed, 1 if table is files else _BATCH):
        with store.writing() as (connection, _):
            _delete(connection, table, batch, old)
    return len(doomed)


def _batches(rows: Sequence[Sequence[str]], size: int) -> Iterator[list[str]]:
    """Of the keys in the second column. Rows that agree in the first are never parted."""
    batch: list[str] = []
    for _, group in itertools.groupby(rows, lambda row: row[0]):
        batch += [key for _, key in group]
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch


def _delete(connection: Connection, table: Table, keys: Sequence[str], old: ColumnElement[bool]) -> None:
    (key,) = table.primary_key
    if "position" in table.c:
        connection.execute(delete(labels).where(labels.c.position.in_(select(table.c.position).where(key.in_(keys)))))
    # A file may have come into use again since it was chosen.
    connection.execute(delete(table).where(key.in_(keys), *([old] if table is files else [])))


def _unused(folder: Path, before_s: int) -> Iterator[Path]:
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and path.stat().st_mtime < before_s:
                yield path
