"""Lets the pytest plug-in see results, without its importing the client or the client pytest."""

from collections.abc import Callable
from typing import Any

observers: list[Callable[[Any], None]] = []


def announce(result: Any) -> None:
    for observer in observers:
        observer(result)
