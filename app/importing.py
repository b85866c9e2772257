"""Importing large libraries, which makes many objects that last."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """At its usual pace, the garbage collector takes a seventh of such an import's time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
