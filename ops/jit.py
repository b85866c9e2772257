"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Loop = TypeVar("Loop", bound=Callable[..., Any])

_LOOPS: list[Any] = []


def _jitted(loop: Loop, **options: Any) -> Loop:
    _LOOPS.append(numba.njit(cache=True, nogil=True, error_model="numpy", **options)(loop))
    return cast(Loop, _LOOPS[-1])


def stop_caching() -> None:
    """For a process that may not touch the cache's files. Numba has no public switch for this."""
    for loop in _LOOPS:
        loop._cache.disable()


def compiled(loop: Loop) -> Loop:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return _jitted(loop)


def compiled_sum(loop: Loop) -> Loop:
    """As `compiled`, for a loop whose additions may be reordered into vector lanes."""
    return _jitted(loop, fastmath={"reassoc"})
