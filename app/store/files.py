"""Carrying uploads and kept kernels between the machines of a fleet. A file's name is a hash of its content."""

import functools
import tempfile
import time
from pathlib import Path

from sqlalchemy import ColumnElement, Engine, and_, select, update
from sqlalchemy.dialects.postgresql import insert

from app.store.tables import file_parts, files

_PART_BYTES = 4 << 20


def _key(path: Path) -> str:
    """The same on every machine, wherever its data directory is."""
    return f"{path.parent.name}/{path.name}"


def _part(path: Path, number: int) -> ColumnElement[bool]:
    return and_(file_parts.c.file == _key(path), file_parts.c.number == number)


def _used(engine: Engine, path: Path) -> int | None:
    """Notes the use, which keeps it from being pruned. Gives its number of parts, if the database has it."""
    with engine.begin() as connection:
        touch = update(files).where(files.c.key == _key(path)).values(used_s=int(time.time()))
        parts: int | None = connection.scalar(touch.returning(files.c.parts))
    return parts


def push(engine: Engine, path: Path) -> None:
    if _used(engine, path) is not None:
        return
    with path.open("rb") as source, engine.begin() as connection:
        row = {"key": _key(path), "used_s": int(time.time()), "parts": -(-path.stat().st_size // _PART_BYTES)}
        if connection.scalar(insert(files).values(row).on_conflict_do_nothing().returning(files.c.key)):
            for number, content in enumerate(iter(functools.partial(source.read, _PART_BYTES), b"")):
                connection.execute(insert(file_parts), {"file": _key(path), "number": number, "content": content})


def pull(engine: Engine, path: Path) -> None:
    """If the database does not have it either, it stays missing, and planning says so."""
    parts = _used(engine, path)
    if parts is None or path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as target:
            for number in range(parts):
                with engine.connect() as connection:
                    content = connection.execute(select(file_parts.c.content).where(_part(path, number))).scalar_one()
                target.write(content)
        partial.replace(path)
