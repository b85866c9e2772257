"""NumPy references for compute kernels, with test inputs and error bounds.

>>> import numpy as np, ops
>>> ops.get("bias_add")(np.ones((1, 2)), np.array([1.0, 2.0]))
array([[2., 3.]])
"""

import importlib
from typing import TYPE_CHECKING, Any

from ops.errors import SpecError

if TYPE_CHECKING:
    from ops.case import Case
    from ops.declare import Op, catalogue, get
    from ops.evaluation import Expected

__all__ = ["Case", "Expected", "Op", "SpecError", "catalogue", "get"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that a client which only needs `SpecError` starts without NumPy and Numba."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        importlib.import_module({"Case": "ops.case", "Expected": "ops.evaluation"}.get(name, "ops.declare")), name
    )
