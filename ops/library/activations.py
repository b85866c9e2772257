import math

import numpy as np
from scipy.special import erf

from ops.declare import op
from ops.dtypes import NUMBERS, Tensor


@op(dtypes=NUMBERS)
def relu(x: Tensor) -> Tensor:
    """max(x, 0). NaN stays NaN."""
    return np.maximum(x, 0)


@op()
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    decay = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, decay) / (1 + decay)


@op()
def gelu(x: Tensor) -> Tensor:
    """x (1 + erf(x / sqrt(2))) / 2: the exact form, not the tanh approximation."""
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))
