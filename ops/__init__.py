"""NumPy references for compute kernels, with test inputs and error bounds.

>>> import numpy as np, ops
>>> ops.get("bias_add")(np.ones((1, 2)), np.array([1.0, 2.0]))
array([[2., 3.]])
"""

from ops import library
from ops.case import Case, Expected
from ops.declare import Op, catalogue, get
from ops.errors import SpecError

__all__ = ["Case", "Expected", "Op", "SpecError", "catalogue", "get", "library"]
