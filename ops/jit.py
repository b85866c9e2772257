"""How hot loops are compiled. Numba is imported when the first one runs, so a process that only plans stays small."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_LOOPS: list["_Loop"] = []


class _Loop:
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function = function
        self._options = options
        _LOOPS.append(self)

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        return numba.njit(cache=True, nogil=True, error_model="numpy", **self._options)(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Lets one loop call another. Keep both in one file: Numba's cache only notices changes to the caller's."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def compiled_anew() -> bool:
    """Whether a loop was missing from the cache."""
    return any(loop.dispatcher.stats.cache_misses for loop in _LOOPS)


def stop_caching() -> None:
    """For a process that may not touch the cache's files. Numba has no public switch for this."""
    for loop in _LOOPS:
        loop.dispatcher._cache.disable()


def compiled(function: Function) -> Function:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return cast(Function, _Loop(function))


def compiled_sum(function: Function) -> Function:
    """As `compiled`, for a loop whose additions may be reordered into vector lanes."""
    return cast(Function, _Loop(function, fastmath={"reassoc"}))
