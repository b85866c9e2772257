"""ATen ops in NumPy calls. Where the catalogue has an op, its reference is used, so both get the same bound."""

from ops.own.aten.rules import activations, elementwise, indexing, layers, losses, reductions, windows
from ops.own.aten.rules.table import EXACT, REWRITES, RULES

__all__ = [
    "EXACT",
    "REWRITES",
    "RULES",
    "activations",
    "elementwise",
    "indexing",
    "layers",
    "losses",
    "reductions",
    "windows",
]
