"""PostgreSQL's notifications, on a thread of their own."""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence

import psycopg
from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

logger = logging.getLogger(__name__)

_RETRY_S = 0.5


def listen(engine: Engine, channels: Sequence[str], hear: Callable[[str, str], None], until: threading.Event) -> None:
    """`hear` gets a channel and a payload. After a gap, in which some may have been missed, the payload is empty."""

    def follow() -> None:
        with contextlib.suppress(psycopg.Error, SQLAlchemyError), _connection(engine) as connection:
            for channel in channels:
                connection.execute(f"LISTEN {channel}")
                hear(channel, "")
            while not until.is_set():
                for notice in connection.notifies(timeout=_RETRY_S):
                    hear(notice.channel, notice.payload)

    def serve() -> None:
        while not until.is_set():
            try:
                follow()
            except Exception:
                logger.exception("listening to the database failed")
            until.wait(_RETRY_S)

    threading.Thread(target=serve, daemon=True).start()


def _connection(engine: Engine) -> psycopg.Connection:
    pooled = engine.raw_connection()
    connection = pooled.driver_connection
    assert isinstance(connection, psycopg.Connection)
    pooled.detach()
    connection.autocommit = True
    return connection
