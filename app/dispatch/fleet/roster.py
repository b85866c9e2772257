"""Which workers are alive, by Procrastinate's heartbeats, and what each offers."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version

from procrastinate.sql import queries
from pydantic import BaseModel
from sqlalchemy import Connection, column, delete, insert, inspect, select, table, text, update

from app.backends.registry import Offer
from app.dispatch.fleet import queue
from app.dispatch.queue_names import queues_served
from app.schemas.workers import Host
from app.store.tables import api_version, offers

CHANNEL = "kverify_workers"
VERSION = version("kverify")

_ALIVE = select(table("procrastinate_workers", column("id")))


class Member(BaseModel):
    host: Host
    offer: Offer

    @cached_property
    def queue_names(self) -> set[str]:
        return queues_served(self.offer)


def declare_version(connection: Connection) -> None:
    connection.execute(delete(api_version))
    connection.execute(insert(api_version), {"version": VERSION})


def wanted_version(connection: Connection) -> str | None:
    """That of the API that started last. None until one has."""
    return connection.scalar(select(api_version)) if inspect(connection).has_table(api_version.name) else None


def join(connection: Connection, member: Member) -> int:
    worker: int = connection.exec_driver_sql(queries["register_worker"]).scalar_one()
    connection.execute(insert(offers), {"worker": worker, "version": VERSION, "member": member.model_dump_json()})
    queue.notify(connection, CHANNEL)
    return worker


def beat(connection: Connection, worker: int) -> bool:
    """False if it has been struck off."""
    connection.exec_driver_sql(queries["update_heartbeat"], {"worker_id": worker})
    return connection.scalar(_ALIVE.where(column("id") == worker)) is not None


def withdraw(connection: Connection, worker: int) -> None:
    """It takes no more, but keeps what it is running."""
    connection.execute(update(offers).where(offers.c.worker == worker).values(member=None))
    queue.notify(connection, CHANNEL)


def leave(connection: Connection, worker: int) -> None:
    connection.exec_driver_sql(queries["unregister_worker"], {"worker_id": worker})
    connection.execute(delete(offers).where(offers.c.worker == worker))
    queue.notify(connection, CHANNEL)


def strike_off_silent(connection: Connection, timeout_s: float) -> Sequence[int]:
    # While the database was down nobody could beat, so after its start everybody gets the time to.
    if connection.scalar(text("SELECT extract(epoch FROM now() - pg_postmaster_start_time())")) < timeout_s:
        return ()
    arguments = {"seconds_since_heartbeat": timeout_s}
    silent: Sequence[int] = connection.exec_driver_sql(queries["prune_stalled_workers"], arguments).scalars().all()
    for worker in silent:
        leave(connection, worker)
    return silent


def members(connection: Connection) -> tuple[str, ...]:
    """As JSON, those that take jobs from an API of this version."""
    query = select(offers.c.member).where(offers.c.version == VERSION, offers.c.member.is_not(None))
    return tuple(connection.scalars(query.order_by(offers.c.worker)))
