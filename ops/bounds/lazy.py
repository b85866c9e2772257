"""Attributes that are computed when they are first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """`functools.cached_property` with no lock. Python 3.11's is one for all instances, so threads that evaluate
    different arrays would wait for each other, and could deadlock where one such attribute reads another."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, _: type | None = None) -> Value:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value
