"""Opening the database, and bringing it to the newest schema."""

import math
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url


def open_sqlite(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 30}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # With full sync, an acknowledged job survives a power cut.
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    with engine.begin() as connection:
        # Python's driver opens no transaction for DDL, and half a migration could never be finished.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        migrate(connection)
    return engine


def open_postgresql(url: str, patience_s: float) -> Engine:
    """The schema is left as it is. A peer that is silent for `patience_s` is given up, by either side."""
    parsed = make_url(url)
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise ValueError("expected a PostgreSQL URL")
    milliseconds = math.ceil(patience_s * 1000)
    engine = create_engine(
        parsed.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": milliseconds},
        pool_size=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Or a process that freezes while it holds the clock's lock would stop every other writer.
        connection.execute(f"SET idle_in_transaction_session_timeout = {milliseconds}")
        connection.commit()

    return engine


def migrate(connection: Connection) -> None:
    config = Config()
    config.set_main_option("script_location", "app.store:migrations")
    config.attributes["connection"] = connection
    command.upgrade(config, "head")
