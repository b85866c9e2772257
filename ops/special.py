"""SciPy's special functions. It is slow to import, and a process that only plans never calls one."""

import importlib
from collections.abc import Callable

from ops.dtypes import Tensor


def _on_first_use(name: str) -> Callable[..., Tensor]:
    return lambda *operands: getattr(importlib.import_module("scipy.special"), name)(*operands)


erf, erfc, erfinv, i0e, i1e, ndtr, xlogy = map(_on_first_use, ["erf", "erfc", "erfinv", "i0e", "i1e", "ndtr", "xlogy"])
