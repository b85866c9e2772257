"""An array that carries, beside each true value, the error that an honest kernel may have there.

A reference is plain NumPy. Run on `Bounded` arrays, each call lands on a rule in this package, which computes the value
in float64 and derives the bound. docs/bounds.md lists the rules.
"""

from ops.bounds import composed, contractions, discrete, elementwise, moves, products, selection
from ops.bounds.arithmetic import PRECISIONS, Allowance, Arithmetic, Step, recording
from ops.bounds.array import Bounded, exact
from ops.bounds.rules import UnboundedCallError
from ops.bounds.selection import either
from ops.bounds.sums import root, summed

__all__ = [
    "PRECISIONS",
    "Allowance",
    "Arithmetic",
    "Bounded",
    "Step",
    "UnboundedCallError",
    "composed",
    "contractions",
    "discrete",
    "either",
    "elementwise",
    "exact",
    "moves",
    "products",
    "recording",
    "root",
    "selection",
    "summed",
]
