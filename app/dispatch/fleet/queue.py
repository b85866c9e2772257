"""Procrastinate's queue, used inside the store's own transactions.

Its runner would commit a job's end apart from the job's verdict, take that end from a worker that has lost the job,
and stop its heartbeat while it drains. So its statements are run here, on the connection that also writes the store.

A transaction locks queue entries first and the store's clock second, never the other way round.
"""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from procrastinate.manager import get_channel_for_queues
from procrastinate.schema import SchemaManager
from procrastinate.sql import queries
from sqlalchemy import Connection, CursorResult, Row, func, select, text

(CHANNEL,) = get_channel_for_queues()
"""Tells of new entries, and of running ones that were cancelled."""
ENDED_CHANNEL = "kverify_finished"
"""Tells the id of work whose entry was finished or cancelled."""

Kind = Literal["verify", "build"]

_HOLD = """SELECT id, args, abort_requested FROM procrastinate_jobs
           WHERE id = :id AND attempts = :attempts AND status = 'doing' FOR UPDATE"""
_ANNOUNCE = f"pg_notify('{ENDED_CHANNEL}', args->>'id')"


@dataclass(frozen=True)
class Work:
    kind: Kind
    id: str
    queue_name: str
    memory_bytes: int = 0
    priority: int = 0
    """Below 0 for a suite's case."""


@dataclass(frozen=True)
class Entry:
    """One worker's turn at some work."""

    work: Work
    number: int
    attempts: int
    """How many turns came before it."""


def _run(connection: Connection, query: str, **arguments: object) -> CursorResult[Any]:
    return connection.exec_driver_sql(queries[query], arguments)


def _entry(row: Row[Any]) -> Entry:
    work = Work(row.task_name, row.args["id"], row.queue_name, row.args["bytes"], row.priority)
    return Entry(work, row.id, row.attempts)


def install(connection: Connection) -> None:
    if not _run(connection, "check_connection").scalar():
        connection.exec_driver_sql(SchemaManager.get_schema(), execution_options={"no_parameters": True})


def add(connection: Connection, works: Sequence[Work]) -> None:
    entries = [
        {
            "queue_name": each.queue_name,
            "task_name": each.kind,
            "priority": each.priority,
            "args": {"id": each.id, "bytes": each.memory_bytes},
        }
        for each in works
    ]
    query = """SELECT procrastinate_defer_jobs_v1(array_agg(entry))
               FROM json_populate_recordset(NULL::procrastinate_job_to_defer_v1, CAST(:entries AS json)) AS entry"""
    connection.execute(text(query), {"entries": json.dumps(entries)})


def take(
    connection: Connection, queue_names: Collection[str], worker: int, room_bytes: float = math.inf
) -> Entry | None:
    """The first that waits. If its memory does not fit, it stays first, for a machine with room or for later."""
    # Procrastinate's own fetch looks for rival locks, which takes quadratic time if it was planned for an empty queue.
    query = """UPDATE procrastinate_jobs SET status = 'doing', worker_id = :worker
               WHERE id = (SELECT id FROM procrastinate_jobs WHERE status = 'todo' AND queue_name = ANY(:queue_names)
                           ORDER BY priority DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED)
                     AND CAST(args->>'bytes' AS float) <= :room
               RETURNING id, task_name, args, queue_name, priority, attempts"""
    row = connection.execute(
        text(query), {"queue_names": list(queue_names), "worker": worker, "room": float(room_bytes)}
    ).first()
    return _entry(row) if row else None


def _held(connection: Connection, query: str, entry: Entry) -> Row[Any] | None:
    return connection.execute(text(query), {"id": entry.number, "attempts": entry.attempts}).first()


def hold(connection: Connection, entry: Entry) -> bool:
    """Lock the entry, unless this turn at it is over or cancelled. A worker stores nothing without this or `finish`."""
    row = _held(connection, _HOLD, entry)
    return bool(row and not row.abort_requested)


def finish(connection: Connection, entry: Entry) -> bool:
    """Remove the entry, unless this turn at it is over."""
    query = f"SELECT procrastinate_finish_job_v1(id, 'succeeded', true), {_ANNOUNCE} FROM ({_HOLD}) AS held"
    return _held(connection, query, entry) is not None


def retry(connection: Connection, entry: Entry) -> None:
    """It keeps its place, and this turn counts as an attempt."""
    unchanged = dict.fromkeys(["retry_at", "new_priority", "new_queue_name", "new_lock"])
    _run(connection, "retry_job", job_id=entry.number, **unchanged)
    notify(connection, CHANNEL)


def cancel(connection: Connection, ids: Sequence[str], *, running_too: bool) -> Sequence[str]:
    """Those that wait are removed, and the workers of those that run are told. Gives the ids of both."""
    query = f"""SELECT args->>'id', procrastinate_cancel_job_v1(id, true, true), {_ANNOUNCE}
                FROM (SELECT id, args FROM procrastinate_jobs
                      WHERE args->>'id' IN (SELECT unnest(CAST(:ids AS text[]))) AND (status = 'todo' OR :running_too)
                      ORDER BY id FOR UPDATE) AS own"""
    return connection.scalars(text(query), {"ids": list(ids), "running_too": running_too}).all()


def taken_by(connection: Connection, worker: int) -> dict[Entry, bool]:
    """With whether each has been cancelled."""
    query = "SELECT * FROM procrastinate_jobs WHERE worker_id = :worker AND status = 'doing'"
    return {_entry(row): row.abort_requested for row in connection.execute(text(query), {"worker": worker})}


def orphans(connection: Connection) -> list[Entry]:
    """Those whose worker has been struck off."""
    query = "SELECT * FROM procrastinate_jobs WHERE worker_id IS NULL AND status = 'doing'"
    return [_entry(row) for row in connection.execute(text(query))]


def waiting(connection: Connection, queue_names: Collection[str]) -> list[Work]:
    query = "SELECT * FROM procrastinate_jobs WHERE status = 'todo' AND queue_name = ANY(:queue_names)"
    return [_entry(row).work for row in connection.execute(text(query), {"queue_names": list(queue_names)})]


def depths(connection: Connection) -> Sequence[Row[Any]]:
    query = """SELECT queue_name, status = 'doing' AS running, priority < 0 AS in_suite, count(*) AS jobs
               FROM procrastinate_jobs WHERE status IN ('todo', 'doing') GROUP BY 1, 2, 3"""
    return connection.execute(text(query)).all()


def notify(connection: Connection, channel: str) -> None:
    """Sent when the transaction commits."""
    connection.execute(select(func.pg_notify(channel, "")))
