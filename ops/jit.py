"""How hot loops are compiled. Numba is imported when the first one runs, so a process that only plans stays small."""

import sys
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_BLAS = "scipy.linalg.cython_blas"
_LOOPS: list["_Loop"] = []


@cache
def _numba() -> Any:
    """Numba imports SciPy to look for a BLAS, which takes 0.2 s and only serves its own `np.correlate`."""
    if hidden := _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]
    try:
        import numba.np.arraymath
    finally:
        if hidden:
            del sys.modules[_BLAS]
    return numba


class _Loop:
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        # Numba looks for these two names on a function that it is to inline.
        self.py_func, self.targetoptions = function, options
        _LOOPS.append(self)

    @cached_property
    def dispatcher(self) -> Any:
        return _numba().njit(cache=True, nogil=True, error_model="numpy", **self.targetoptions)(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        """Lets one loop call another. Keep both in one file: Numba's cache only notices changes to the caller's."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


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


def compiled_on_views(function: Function) -> Function:
    """As `compiled`, for a loop that slices arrays but makes none. Numba would count each slice's references."""
    return cast(Function, _Loop(function, _nrt=False, fastmath={"contract"}))


def inlined(function: Function) -> Function:
    """For part of a loop that is so long that LLVM would call it, and give up vectorising."""
    return cast(Function, _Loop(function, forceinline=True, fastmath={"contract"}))


def slicing(function: Function) -> Function:
    """For a function that hands a slice to a loop that is `compiled_on_views`. Numba pastes it into each caller."""
    return cast(Function, _Loop(function, inline="always"))
