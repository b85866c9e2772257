"""An array that carries, beside each true value, the error that an honest kernel may have there.

A reference is plain NumPy. Run on `Bounded` arrays, each call lands on a rule in this package, which computes the value
in float64 and derives the bound. docs/verdict.md gives the rules and their reasons.
"""

from ops.bounds import elementwise, moves, selection
from ops.bounds.arithmetic import PRECISIONS, Arithmetic, Step, recording
from ops.bounds.array import Bounded, UnboundedCallError
from ops.bounds.sums import summed

__all__ = [
    "PRECISIONS",
    "Arithmetic",
    "Bounded",
    "Step",
    "UnboundedCallError",
    "elementwise",
    "moves",
    "recording",
    "selection",
    "summed",
]
