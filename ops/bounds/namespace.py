"""NumPy and SciPy as a reference's source sees them.

NumPy never asks an array type about `np.zeros` or `np.asarray`, so `out = np.zeros(n); out[0] = x[0]` could only be
refused. Source that is run with `builtins()` imports stand-ins, whose constructors give bounded arrays.
"""

import builtins as python_builtins
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ops.bounds import composed
from ops.bounds.arithmetic import Arithmetic
from ops.bounds.array import Bounded
from ops.dtypes import is_float
from ops.scoped import Scoped

_active: ContextVar[Arithmetic | None] = ContextVar("active", default=None)


def bounding(arithmetic: Arithmetic) -> Scoped[Arithmetic | None]:
    """Outside this, the stand-ins are plain NumPy."""
    return Scoped(_active, arithmetic)


def _constructor(make: Callable[..., Any]) -> Callable[..., Any]:
    def construct(*args: Any, **options: Any) -> Any:
        made, arithmetic = make(*args, **options), _active.get()
        if arithmetic is None:
            return made
        if is_float(made.dtype):
            return Bounded(0.0, None, arithmetic).lift(made)
        return Bounded.of_input(made, arithmetic)

    return construct


def _holds_bounded(data: Any) -> bool:
    """Or any other stand-in for an array."""
    return any(map(_holds_bounded, data)) if isinstance(data, list | tuple) else isinstance(data, NDArrayOperatorsMixin)


def _converter(convert: Callable[..., Any]) -> Callable[..., Any]:
    def converted(data: Any, dtype: Any = None, **options: Any) -> Any:
        if not _holds_bounded(data):
            return convert(data, dtype, **options)
        tensor = np.stack([converted(each) for each in data]) if isinstance(data, list | tuple) else data
        return tensor.astype(dtype) if dtype is not None else tensor.copy() if convert is np.array else tensor

    return converted


_REPLACED: dict[str, dict[str, Any]] = {
    "numpy": {
        **{name: _constructor(getattr(np, name)) for name in ("zeros", "ones", "full", "eye", "arange", "linspace")},
        **{name: _converter(getattr(np, name)) for name in ("array", "asarray", "ascontiguousarray")},
        "empty": _constructor(np.zeros),
    },
    "scipy": {},
    "scipy.special": {name: getattr(composed, name) for name in ("softmax", "log_softmax", "logsumexp")},
}


class _StandIn:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _REPLACED[self._module.__name__].get(name) or _standing_in(getattr(self._module, name))


def _standing_in(found: Any) -> Any:
    return _StandIn(found) if isinstance(found, ModuleType) and found.__name__ in _REPLACED else found


def builtins() -> dict[str, Any]:
    """For `exec(source, {"__builtins__": builtins()})`. It confines nothing."""
    return vars(python_builtins) | {"__import__": lambda *args, **options: _standing_in(__import__(*args, **options))}
