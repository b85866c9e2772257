"""How a caller lets earlier results stand in for the reference's work."""

from collections.abc import Callable
from typing import Protocol, TypeVar

Value = TypeVar("Value")


class Memo(Protocol):
    def __call__(self, key: object, compute: Callable[[], Value]) -> Value:
        """What `compute` gives, or gave before under a key with the same `repr`."""


def afresh(key: object, compute: Callable[[], Value]) -> Value:
    return compute()
