"""Setting a context variable for a block."""

from contextvars import ContextVar
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Scoped(Generic[_Value]):
    """A class, since `contextlib.contextmanager` takes over twice as long, and each trial enters several."""

    def __init__(self, variable: ContextVar[_Value], value: _Value) -> None:
        self._variable = variable
        self._value = value

    def __enter__(self) -> None:
        self._earlier = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._earlier)
