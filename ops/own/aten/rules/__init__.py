"""ATen ops in NumPy calls. Where the catalogue has an op, its reference is used, so both get the same bound."""

from ops.own.aten.rules import (  # noqa: F401 (importing them registers their rules)
    activations,
    attention,
    convolution,
    elementwise,
    indexing,
    losses,
    norms,
    pooling,
    reductions,
)
from ops.own.aten.rules.table import EXACT, REWRITES, RULES

__all__ = ["EXACT", "REWRITES", "RULES"]
