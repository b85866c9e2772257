"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return cast(Loop, numba.njit(cache=True, nogil=True, error_model="numpy")(loop))


def compiled_sum(loop: Loop) -> Loop:
    """As `compiled`, for a loop whose additions may be reordered into vector lanes."""
    return cast(Loop, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})(loop))
